// For tests of the public API, which see nothing else of the project.
#pragma once

#include <dlfcn.h>
#include <quadrants/quadrants.h>

#include <cstdlib>

#include "support.h"

namespace quadrants::test {

using qd::test::contains;
using qd::test::throws;

// Puts the simulated drivers in place for the life of the process.
class Simulators {
 public:
  static const Simulators& get() {
    static const Simulators simulators;
    return simulators;
  }
  ~Simulators() { std::filesystem::remove_all(folder); }

  template <class Function>
  Function* find(Arch arch, const char* cuda_name, const char* hip_name) const {
    return reinterpret_cast<Function*>(arch == Arch::Cuda ? dlsym(cuda_, cuda_name) : dlsym(hip_, hip_name));
  }

  std::string folder = std::filesystem::temp_directory_path() / "quadrants-test-XXXXXX";

 private:
  Simulators() {
    if (!cuda_ || !hip_ || !mkdtemp(folder.data())) throw std::runtime_error("cannot set up the simulated drivers");
    setenv("QD_GPU_DUMP_DIR", folder.c_str(), 1);
  }

  void* cuda_ = dlopen(QD_DRIVERS_DIR "/libcuda.so.1", RTLD_NOW);
  void* hip_ = dlopen(QD_DRIVERS_DIR "/libamdhip64.so.6", RTLD_NOW);
};

class OnEachArch : public testing::TestWithParam<Arch> {
 protected:
  Device open(DeviceOptions options = {}) {
    options.arch = GetParam();
    options.log = [this](LogKind kind, std::string_view text) { (kind == LogKind::Print ? printed : warned) += text; };
    return Device(options);
  }

  template <Value T>
  Buffer<T> filled(const std::vector<T>& values) const {
    Buffer<T> buffer(device, {std::ssize(values)});
    buffer.write(values);
    return buffer;
  }

  const Simulators& simulators = Simulators::get();
  std::string printed;
  std::string warned;
  Device device = open();
};

inline std::string arch_name(const testing::TestParamInfo<Arch>& arch) {
  return std::array{"cpu", "cuda_sim", "amdgpu_sim"}[static_cast<size_t>(arch.param)];
}

#define QD_ON_EACH_ARCH(Suite)        \
  class Suite : public OnEachArch {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Arch::Cpu, Arch::Cuda, Arch::Amdgpu), arch_name)

inline Definition saxpy() {
  using namespace lang;
  return {"saxpy", [] {
            const Expr a = parameter<float>("a");
            const Array x = array_parameter<float>("x");
            const Array y = array_parameter<float>("y");
            parallel_for(x.extent(0), [&](const Expr& i) { y[i] = a * x[i] + y[i]; });
          }};
}

}  // namespace quadrants::test
