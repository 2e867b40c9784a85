cmake_minimum_required(VERSION 3.25)
# LLVM's package configuration needs C.
project(quadrants LANGUAGES C CXX)

option(QD_BUILD_TESTS "Build the C++ tests" ON)
set(QD_MODULE_DIR "${PROJECT_SOURCE_DIR}/python/quadrants" CACHE PATH "Where the Python extension module is written")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(-fuse-ld=lld LINKER:--gc-sections LINKER:--as-needed)

find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
include(cmake/llvm.cmake)
find_library(SLEEF_LIBRARY sleef REQUIRED)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 REQUIRED CONFIG)

# Each layer gets an include root that holds it alone, so it sees only the headers of the layers that it links.
function(qd_layer target layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "quadrants/${layer}/*.cpp")
  target_sources(${target} PRIVATE ${sources})
  set(root "${PROJECT_BINARY_DIR}/include/${layer}")
  file(MAKE_DIRECTORY "${root}/quadrants")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/quadrants/${layer}" "${root}/quadrants/${layer}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "${root}")
endfunction()

foreach(layer core codegen runtime api)
  add_library(qd_${layer} STATIC)
  qd_layer(qd_${layer} ${layer})
endforeach()

target_link_libraries(qd_core PUBLIC fmt::fmt PRIVATE ZLIB::ZLIB)
target_link_libraries(qd_codegen PUBLIC qd_core PRIVATE qd_llvm)
target_link_libraries(qd_runtime PUBLIC qd_core PRIVATE Threads::Threads ${SLEEF_LIBRARY} ${CMAKE_DL_LIBS})
target_link_libraries(qd_api PUBLIC qd_codegen qd_runtime spdlog::spdlog)
# The disk cache tells builds of the compiler apart by it.
target_link_options(qd_api INTERFACE LINKER:--build-id=sha1)

Python_add_library(_core MODULE WITH_SOABI)
qd_layer(_core python)
target_link_libraries(_core PRIVATE qd_api pybind11::headers Python::NumPy)
# Nothing of LLVM may be visible to other copies in the process, such as Numba's.
target_link_options(_core PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/quadrants/python/exports.map")
# See quadrants/python/exit.cpp.
target_link_options(_core PRIVATE LINKER:--wrap=__cxa_atexit LINKER:--wrap=__gxx_personality_v0)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${QD_MODULE_DIR}")

if(QD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/sim)
endif()
