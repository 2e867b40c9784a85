// The host's side, which is the same wherever the kernel comes from.
#pragma once

#include <quadrants/quadrants.h>

#include <cmath>
#include <fstream>
#include <iostream>

// Writes the final state to `path`. Returns whether the energy was conserved and a bad time step was refused.
inline bool simulate(const quadrants::Kernel& swing, const char* path) {
  using State = quadrants::Vec<float, 2>;
  std::vector<State> pendulums(1000);
  double start = 0;
  for (size_t i = 0; i < pendulums.size(); ++i) {
    pendulums[i] = {static_cast<float>(i) / 512, 0};
    start += 1 - std::cos(pendulums[i][0]);
  }

  const auto state = quadrants::Buffer<State>::wrap_host(pendulums.data(), {std::ssize(pendulums)});
  float energy = 0;
  for (int round = 0; round < 10; ++round) energy = swing.call<float>(1e-3, 100, state);
  std::cout << "Energy: " << start << " at the start, " << energy << " at the end\n";

  std::ofstream file(path, std::ios::binary);
  file.write(reinterpret_cast<const char*>(pendulums.data()), std::span(pendulums).size_bytes());

  try {
    swing(-1, 1, state);
    return false;
  } catch (const quadrants::AssertionError& error) {
    std::cout << "A negative time step is refused:" << error.what() << '\n';
  }
  return file.flush() && pendulums.back()[1] < -0.5 && std::abs(energy / start - 1) < 1e-3;
}
