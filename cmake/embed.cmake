# The two shared libraries behind <quadrants/quadrants.h>, and the CMake package that installs them.
include(CMakePackageConfigHelpers)

add_library(qd_embed INTERFACE)
qd_include_root(qd_embed INTERFACE embed "${PROJECT_SOURCE_DIR}/quadrants/embed" quadrants/embed)
target_link_libraries(qd_embed INTERFACE qd_api)

foreach(part runtime compiler)
  set(target quadrants_${part})
  file(GLOB sources CONFIGURE_DEPENDS "quadrants/embed/${part}/*.cpp")
  add_library(${target} SHARED ${sources})
  add_library(Quadrants::${part} ALIAS ${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:include>)
  # Each takes from the static libraries only what it calls, which for the runtime is nothing of LLVM.
  target_link_libraries(${target} PRIVATE qd_embed)
  # Their threads never end, so their code must never be unloaded.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/quadrants/embed/exports.map"
                                        LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${part} VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/quadrants")
  qd_instrument(${target})
endforeach()
# A launch loops over a few arguments, and unrolling or vectorising those loops only adds to them.
set_source_files_properties(quadrants/embed/runtime/kernel.cpp PROPERTIES
                            COMPILE_OPTIONS "-fno-unroll-loops;-fno-tree-vectorize")
target_link_libraries(quadrants_compiler PUBLIC quadrants_runtime)
set_source_files_properties(quadrants/embed/compiler/definition.cpp PROPERTIES
                            COMPILE_DEFINITIONS QD_VERSION="${PROJECT_VERSION}")

install(TARGETS quadrants_runtime quadrants_compiler EXPORT Quadrants RUNTIME_DEPENDENCY_SET needed
        LIBRARY DESTINATION lib)
# What a bare Linux may lack goes along.
install(RUNTIME_DEPENDENCY_SET needed PRE_EXCLUDE_REGEXES "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+))\\.so"
        LIBRARY DESTINATION lib/quadrants)
install(DIRECTORY include/quadrants DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/quadrants)
install(EXPORT Quadrants NAMESPACE Quadrants:: FILE QuadrantsTargets.cmake DESTINATION lib/cmake/Quadrants)
write_basic_package_version_file(QuadrantsConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/QuadrantsConfig.cmake "${PROJECT_BINARY_DIR}/QuadrantsConfigVersion.cmake"
        DESTINATION lib/cmake/Quadrants)
