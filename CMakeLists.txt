cmake_minimum_required(VERSION 3.25)
file(READ python/quadrants/_version.py version)
string(REGEX MATCH "[0-9.]+" version "${version}")
# LLVM's package configuration needs C.
project(quadrants VERSION ${version} LANGUAGES C CXX)

option(QD_BUILD_TESTS "Build the C++ tests" ON)
option(QD_BUILD_PYTHON "Build the Python extension module" ON)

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
include(cmake/sanitize.cmake)

# Lets `target` include what is in `folder` as `name`/..., and nothing beside it.
function(qd_include_root target scope root folder name)
  set(root "${PROJECT_BINARY_DIR}/include/${root}")
  cmake_path(GET name PARENT_PATH parent)
  file(MAKE_DIRECTORY "${root}/${parent}")
  file(CREATE_LINK "${folder}" "${root}/${name}" SYMBOLIC)
  target_include_directories(${target} ${scope} "${root}")
endfunction()

# Each layer gets an include root that holds it alone, so it sees only the headers of the layers that it links.
function(qd_layer target layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "quadrants/${layer}/*.cpp")
  target_sources(${target} PRIVATE ${sources})
  qd_include_root(${target} PUBLIC ${layer} "${PROJECT_SOURCE_DIR}/quadrants/${layer}" quadrants/${layer})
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
qd_instrument(qd_runtime qd_api)
# It has no threads and shares nothing between them.
if(NOT QD_SANITIZE STREQUAL "thread")
  qd_instrument(qd_core)
endif()

include(cmake/embed.cmake)
if(QD_BUILD_PYTHON)
  include(cmake/python.cmake)
endif()

if(QD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(benchmarks/embed)
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/sim)
endif()
