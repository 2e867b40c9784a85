// save_module MODULE: compiles a kernel for every CPU level and two kinds of GPU, none of which has to be present.
#include <iostream>

#include "swing.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: save_module MODULE");
  quadrants::save_module(argv[1], {define_swing()}, {"cpu", "sm_75", "gfx942"});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
