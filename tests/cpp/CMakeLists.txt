find_package(GTest REQUIRED)
include(GoogleTest)

add_custom_target(cpp_tests)

# Each executable links one layer, so it also shows that the layer needs nothing above it.
function(qd_test layer library)
  add_executable(${layer}_test ${ARGN})
  add_dependencies(cpp_tests ${layer}_test)
  target_link_libraries(${layer}_test PRIVATE ${library} GTest::gtest_main)
  if(NOT layer MATCHES "^(core|codegen)$")
    qd_instrument(${layer}_test)
  endif()
  # The tests' own code is not hot, and optimising it takes most of their build time.
  target_compile_options(${layer}_test PRIVATE -O0)
  gtest_discover_tests(${layer}_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120
                       ENVIRONMENT "QD_OFFLINE_CACHE_FILE_PATH=${CMAKE_CURRENT_BINARY_DIR}/cache")
endfunction()

qd_test(core qd_core float_format_test.cpp ir_test.cpp passes_test.cpp serialise_test.cpp)
qd_test(runtime qd_runtime runtime_test.cpp)
qd_test(codegen qd_codegen machine_test.cpp)
target_link_libraries(codegen_test PRIVATE qd_llvm)
qd_test(api qd_api cache_test.cpp kernel_test.cpp)
qd_test(embed Quadrants::compiler builder_test.cpp embed_test.cpp stages_test.cpp)
add_dependencies(embed_test simulated_drivers)
target_compile_definitions(embed_test PRIVATE QD_DRIVERS_DIR="${PROJECT_BINARY_DIR}/sim")

function(qd_check_standalone name executable)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DEXECUTABLE=$<TARGET_FILE:${executable}>
                                -P ${CMAKE_CURRENT_SOURCE_DIR}/check_standalone.cmake)
endfunction()

qd_check_standalone(RuntimeAlone.HasNoLlvmOrPython runtime_test)
qd_check_standalone(RuntimeAlone.LibraryHasNoLlvmOrPython quadrants_runtime)
# The same check must find LLVM where it is.
qd_check_standalone(RuntimeAlone.CheckFindsLlvmInTheCompiler api_test)
set_tests_properties(RuntimeAlone.CheckFindsLlvmInTheCompiler PROPERTIES PASS_REGULAR_EXPRESSION "forbidden symbol")
