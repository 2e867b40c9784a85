# Fails if EXECUTABLE holds a symbol of LLVM or Python, or needs one of their libraries, even indirectly.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND "${NM}" "${EXECUTABLE}" OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "make_cpu_device")
  message(FATAL_ERROR "${EXECUTABLE} is stripped or lacks the runtime, so its symbols prove nothing")
endif()
if(symbols MATCHES "(4llvm|8pybind11| LLVM| _?Py[A-Z_])[^\n]*")
  message(FATAL_ERROR "forbidden symbol: ${CMAKE_MATCH_0}")
endif()

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${EXECUTABLE}" RESOLVED_DEPENDENCIES_VAR libraries)
if(libraries MATCHES "lib(LLVM|python)[^;]*")
  message(FATAL_ERROR "forbidden library: ${CMAKE_MATCH_0}")
endif()
