# They share the build that has the address sanitizer. Elsewhere they are only compiled, to keep in step with the code.
if(QD_SANITIZE MATCHES "address")
  target_compile_options(qd_core PRIVATE -O1 -fsanitize=fuzzer-no-link)
endif()

foreach(name ir module)
  if(QD_SANITIZE MATCHES "address")
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cpp)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE qd_core)
endforeach()
