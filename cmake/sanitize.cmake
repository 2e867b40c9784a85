# QD_SANITIZE is a list for -fsanitize=, such as "address,undefined". It applies to the targets that are given to
# qd_instrument. LLVM's libraries are not instrumented, and its headers do not work in code that is.
set(QD_SANITIZE "" CACHE STRING "Sanitizers for all but the code that includes LLVM")

function(qd_instrument)
  if(NOT QD_SANITIZE)
    return()
  endif()
  foreach(target ${ARGN})
    # The tests are short, so optimising would cost more time than it saves.
    # The check of function types reads before a function, and generated code has nothing there.
    target_compile_options(${target} PRIVATE -fsanitize=${QD_SANITIZE} -fno-sanitize=function -fno-sanitize-recover=all
                                             -O0 -gline-tables-only -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${QD_SANITIZE})
  endforeach()
endfunction()
