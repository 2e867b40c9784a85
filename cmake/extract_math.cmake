# Cuts the functions that kernels use out of libclc's bitcode, and writes them as the bytes of a C array.
# Takes LLVM_TOOLS, INPUT and OUTPUT.

set(renames)
foreach(name sin cos tan asin acos tanh exp log log2 pow:2 atan2:2 fmod:2)
  string(REPLACE ":2" "" plain "${name}")
  string(LENGTH "${plain}" length)
  foreach(type f:f32 d:f64)
    string(REGEX MATCH "(.):(.*)" unused "${type}")
    set(mangled "_Z${length}${plain}${CMAKE_MATCH_1}")
    if(NOT name STREQUAL plain)
      string(APPEND mangled "${CMAKE_MATCH_1}")
    endif()
    list(APPEND kept "${mangled}")
    list(APPEND renames "qd_math_${plain}_${CMAKE_MATCH_2}")
  endforeach()
endforeach()

list(JOIN kept "," public)
execute_process(COMMAND "${LLVM_TOOLS}/opt" -S -passes=internalize,globaldce "-internalize-public-api-list=${public}"
                        "${INPUT}"
                OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)

foreach(old new IN ZIP_LISTS kept renames)
  string(REPLACE "@${old}(" "@${new}(" text "${text}")
endforeach()
# With no approximate division or square root, the results are the same on every GPU and in simulation.
string(REGEX REPLACE ", !fpmath ![0-9]+| arcp afn" "" text "${text}")
# pow converts huge products to integers, which only the saturating form defines.
string(REGEX REPLACE "fptosi double (%[0-9]+) to i32" "call i32 @llvm.fptosi.sat.i32.f64(double \\1)" text "${text}")
# Threads look up different entries of the tables, and constant memory would serve them one at a time.
string(REPLACE "addrspace(4)" "addrspace(1)" text "${text}")

file(WRITE "${OUTPUT}.ll" "${text}")
execute_process(COMMAND "${LLVM_TOOLS}/llvm-as" "${OUTPUT}.ll" -o "${OUTPUT}.bc" COMMAND_ERROR_IS_FATAL ANY)
file(READ "${OUTPUT}.bc" bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE "${OUTPUT}" "${bytes}\n")
