// The kernel of pendulums.py, in C++.
#pragma once

#include <quadrants/quadrants.h>

inline quadrants::Definition define_swing() {
  using namespace quadrants::lang;
  return {"swing", [] {
            const Expr dt = parameter<float>("dt");
            const Expr steps = parameter<int>("steps");
            const Array state = array_parameter<quadrants::Vec<float, 2>>("state");
            assert_(dt > 0, {"the time step is ", dt});
            const Variable energy(0.0);
            parallel_for(state.extent(0), [&](const Expr& i) {
              const Variable s(state[i]);
              for_(steps, [&](const Expr&) {
                s[1] -= dt * sin(s[0]);
                s[0] += dt * s[1];
              });
              state[i] = s;
              energy += 0.5 * s[1] * s[1] + 1.0 - cos(s[0]);
            });
            result(energy);
          }};
}
