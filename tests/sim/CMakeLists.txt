# Stand-ins for the CUDA and HIP driver libraries.
#   machine/   runs grids of host code on fibers, in simulated address spaces
#   compiler/  turns a saved GPU module into that host code
#   driver/    devices, queues and the driver calls, with a face for each vendor
#   library/   a stand-in for cuBLASLt, on top of the simulated CUDA driver
#   tests/     tests of all three, through the built libraries
set(drivers_dir "${PROJECT_BINARY_DIR}/sim")

# Each library gets a private copy, and so a state of its own.
file(GLOB sources CONFIGURE_DEPENDS machine/*.cpp compiler/*.cpp driver/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(cuda|hip)\\.cpp$")
add_library(qd_sim OBJECT ${sources})
target_include_directories(qd_sim PUBLIC .)
target_include_directories(qd_sim SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(qd_sim PUBLIC fmt::fmt LLVM)
# The time goes in LLVM's library, and optimising its headers here would only slow the build.
file(GLOB compiler_sources compiler/*.cpp)
set_source_files_properties(${compiler_sources} PROPERTIES COMPILE_OPTIONS -O0)

add_custom_target(simulated_drivers)
function(qd_simulated_driver face name version)
  add_library(qd_sim_${face} SHARED driver/${face}.cpp)
  target_link_libraries(qd_sim_${face} PRIVATE qd_sim)
  # State and settings must survive a dlclose.
  target_link_options(qd_sim_${face} PRIVATE LINKER:-z,nodelete LINKER:-z,defs
                                             "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  set_target_properties(qd_sim_${face} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${version}
                                                  LIBRARY_OUTPUT_DIRECTORY "${drivers_dir}")
  add_dependencies(simulated_drivers qd_sim_${face})
endfunction()

qd_simulated_driver(cuda cuda 1)
qd_simulated_driver(hip amdhip64 6)

add_library(simulated_cublasLt SHARED library/cublaslt.cpp)
target_link_libraries(simulated_cublasLt PRIVATE qd_sim_cuda)
set_target_properties(simulated_cublasLt PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${drivers_dir}")
add_dependencies(simulated_drivers simulated_cublasLt)

find_package(GTest REQUIRED)
include(GoogleTest)
file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
add_executable(sim_test ${test_sources})
add_dependencies(sim_test simulated_drivers)
target_include_directories(sim_test SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(sim_test PRIVATE QD_DRIVERS_DIR="${drivers_dir}")
target_compile_options(sim_test PRIVATE -O0)
target_link_libraries(sim_test PRIVATE GTest::gtest_main LLVM)
gtest_discover_tests(sim_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX Simulator. PROPERTIES TIMEOUT 120)
