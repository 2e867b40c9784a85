# A project of its own, which needs only the installed package:
#
#   cmake -S examples/embed -B /tmp/embed -DCMAKE_PREFIX_PATH=PREFIX [-DPython_EXECUTABLE=python]
#   cmake --build /tmp/embed && ctest --test-dir /tmp/embed
cmake_minimum_required(VERSION 3.20)
project(pendulums LANGUAGES CXX)
find_package(Quadrants 1.3 REQUIRED)
enable_testing()

# Runs a module. It has no compiler in it.
add_executable(run_module run_module.cpp)
target_link_libraries(run_module PRIVATE Quadrants::runtime)
# Defines the kernel in C++, and runs it.
add_executable(run_builder run_builder.cpp)
target_link_libraries(run_builder PRIVATE Quadrants::compiler)
# Defines the kernel in C++, and saves it as a module.
add_executable(save_module save_module.cpp)
target_link_libraries(save_module PRIVATE Quadrants::compiler)

# Each test writes the file of its own name, and runs after those whose files it reads.
function(add_step name)
  cmake_parse_arguments(PARSE_ARGV 1 step "" "" "READS;COMMAND")
  add_test(NAME ${name} COMMAND ${step_COMMAND})
  set_tests_properties(${name} PROPERTIES FIXTURES_SETUP ${name} FIXTURES_REQUIRED "${step_READS}")
endfunction()

function(add_same_bits name)
  add_step(same_bits_${name} READS builder.state ${name}.state
           COMMAND ${CMAKE_COMMAND} -E compare_files builder.state ${name}.state)
endfunction()

add_step(builder.state COMMAND run_builder builder.state)
add_step(builder.qdm COMMAND save_module builder.qdm)
add_step(builder_module.state READS builder.qdm COMMAND run_module builder.qdm builder_module.state)
add_same_bits(builder_module)

# This route needs a Python that has Quadrants, but only to export.
if(Python_EXECUTABLE)
  set(python "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/pendulums.py")
  add_step(python.state COMMAND ${python} run python.state)
  add_step(python.qdm COMMAND ${python} export python.qdm)
  add_step(python_module.state READS python.qdm COMMAND run_module python.qdm python_module.state)
  add_same_bits(python)
  add_same_bits(python_module)
endif()
