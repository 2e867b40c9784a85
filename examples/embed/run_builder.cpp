// run_builder STATE: compiles a kernel in this process, and runs it.
#include "simulate.h"
#include "swing.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: run_builder STATE");
  return simulate(define_swing().on(quadrants::Device()), argv[1]) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
