// run_module MODULE STATE: runs a kernel that Python or C++ has exported.
#include "simulate.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: run_module MODULE STATE");
  const quadrants::Module module = quadrants::Module::load(quadrants::Device(), argv[1]);
  std::cout << "Running the code for " << module.target_of("swing") << '\n';
  return simulate(module.kernel("swing"), argv[2]) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
