# Defines qd_llvm: LLVM and lld as static libraries, with three back ends, and the GPUs' math library.

find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(LLD REQUIRED CONFIG HINTS "${LLVM_LIBRARY_DIR}/cmake/lld")
find_path(LIBCLC_DIR nvptx64--.bc PATHS /usr/lib/clc /usr/lib64/clc /usr/share/clc REQUIRED)

set(back_ends X86 NVPTX AMDGPU)
set(components passes linker bitreader bitwriter lto dtlto option debuginfodwarf)
foreach(back_end ${back_ends})
  list(APPEND components ${back_end}codegen ${back_end}desc ${back_end}info)
endforeach()
llvm_map_components_to_libnames(llvm_libraries ${components})

# As packaged, these pull in the shared libLLVM, and Polly.
set_target_properties(lldCommon PROPERTIES INTERFACE_LINK_LIBRARIES "${llvm_libraries}")
set_target_properties(lldELF PROPERTIES INTERFACE_LINK_LIBRARIES "lldCommon")
set_target_properties(LLVMExtensions PROPERTIES INTERFACE_LINK_LIBRARIES "LLVMSupport")

# lld refers to every back end and plugin, for link-time optimisation, which we never ask for.
set(generated "${PROJECT_BINARY_DIR}/generated")
set(absent "#include <cstdlib>\nvoid getPollyPluginInfo() { std::abort(); }\n")
foreach(back_end ${LLVM_TARGETS_TO_BUILD})
  set(parts AsmParser)
  if(NOT back_end IN_LIST back_ends)
    list(APPEND parts TargetInfo Target TargetMC AsmPrinter)
  endif()
  foreach(part ${parts})
    string(APPEND absent "extern \"C\" void LLVMInitialize${back_end}${part}() {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT "${generated}/absent_from_llvm.cpp" CONTENT "${absent}")
add_library(qd_llvm STATIC "${generated}/absent_from_llvm.cpp")

function(qd_extract_math name input)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/extract_math.cmake")
  add_custom_command(OUTPUT "${generated}/math_${name}.inc"
                     COMMAND "${CMAKE_COMMAND}" "-DLLVM_TOOLS=${LLVM_TOOLS_BINARY_DIR}" "-DINPUT=${LIBCLC_DIR}/${input}"
                             "-DOUTPUT=${generated}/math_${name}.inc" -P "${script}"
                     DEPENDS "${script}" "${LIBCLC_DIR}/${input}" VERBATIM)
  target_sources(qd_llvm PRIVATE "${generated}/math_${name}.inc")
endfunction()
qd_extract_math(nvptx nvptx64--.bc)
qd_extract_math(amdgcn amdgcn-amd-amdhsa.bc)

target_include_directories(qd_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} "${generated}")
target_link_libraries(qd_llvm INTERFACE lldELF)
