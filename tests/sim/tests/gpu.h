// A fixture that drives a built library as a runtime would, with hand-written LLVM IR in place of a compiler's dump.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace qd::sim {

inline constexpr int kInvalidValue = 1;
inline constexpr int kIllegalAddress = 700;
inline constexpr int kTimeout = 702;
inline constexpr int kLaunchFailed = 719;
inline constexpr uint32_t kGarbage = 0x7b7b7b7b;

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 1;
  unsigned shared_bytes = 0;
};

// The parameter is "cuda" or "amdgpu".
class Gpu : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  bool cuda() const { return GetParam() == "cuda"; }

  void* symbol(const char* name) const;
  // The arguments must have the sizes of the parameters.
  template <typename Result = int, typename... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(symbol(name))(arguments...);
  }
  template <typename... Arguments>
  int either(const char* cuda_name, const char* hip_name, Arguments... arguments) const {
    return call(cuda() ? cuda_name : hip_name, arguments...);
  }

  void reset() const { call<void>("qd_sim_reset"); }
  void set(const char* name, double value) const { ASSERT_TRUE(call<bool>("qd_sim_set", name, value)); }
  void set_arch(const char* arch) const { ASSERT_TRUE(call<bool>("qd_sim_set_arch", arch)); }
  uint64_t pending() const { return call<uint64_t>("qd_sim_pending"); }
  // Device allocations, pinned allocations, modules and contexts.
  std::array<uint64_t, 4> live() const;

  void use_device(int device);
  int synchronize() const { return either("cuStreamSynchronize", "hipStreamSynchronize", nullptr); }
  int try_allocate(uint64_t* address, size_t bytes) const {
    return either("cuMemAlloc_v2", "hipMalloc", address, bytes);
  }
  int release(uint64_t address) const { return either("cuMemFree_v2", "hipFree", address); }
  int upload(uint64_t destination, const void* source, size_t bytes) const;
  int download(void* destination, uint64_t source, size_t bytes) const;
  int fill(uint64_t destination, unsigned char value, size_t bytes) const;
  uint64_t allocate(size_t bytes) const;
  uint64_t zeros(size_t words) const;
  uint32_t* allocate_pinned(size_t bytes) const;
  std::vector<uint32_t> read(uint64_t address, size_t words) const;

  // An image for the default device, unlike any before it.
  std::string image() const;
  // Saves `ir` as the image's module. In it, KERNEL is the calling convention, BARRIER a barrier and LOCAL the address
  // space of allocas; @tid and @bid give the indices, and @shared is the shared memory.
  int try_load(const std::string& ir, const std::string& image);
  int try_load(const std::string& ir) { return try_load(ir, image()); }
  // Loads a kernel @k, and makes it the one to launch.
  void load(const std::string& ir);
  // The same, given the body of a kernel with `ptr addrspace(1) %p` and `i64 %n`, after %tid and %bid are set.
  void load_body(const std::string& body, const std::string& rest = "");
  int launch(Shape shape, std::vector<uint64_t> parameters) const;
  // Gives the status of the synchronisation, and keeps what went to standard error.
  int run(Shape shape, uint64_t p = 0, uint64_t n = 0);
  // Checks the status and the message, and then recovers.
  void expect_fault(int status, const std::string& message, Shape shape, uint64_t p = 0, uint64_t n = 0);

  void* module_ = nullptr;
  void* function_ = nullptr;

 private:
  void* library_ = nullptr;
  std::string dumps_;
  std::string messages_;
  std::vector<int> retained_;
};

class Cuda : public Gpu {};
class Amd : public Gpu {};

}  // namespace qd::sim
