add_executable(embed_benchmark embedded.cpp)
target_link_libraries(embed_benchmark PRIVATE Quadrants::compiler)
