#include "gpu.h"

#include <dlfcn.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Support/SHA256.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace qd::sim {
namespace {

constexpr const char* kNvptxPrelude = R"(
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
@shared = external addrspace(3) global [0 x i8], align 16
define internal i32 @tid() {
  %v = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %v
}
define internal i32 @bid() {
  %v = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %v
}
)";

constexpr const char* kAmdgpuPrelude = R"(
target triple = "amdgcn-amd-amdhsa"
target datalayout = "e-p:64:64-p1:64:64-p3:32:32-p4:64:64-p5:32:32-i64:64-n32:64-S32-A5-G1"
@shared = external addrspace(3) global [0 x i8], align 16
define internal i32 @tid() {
  %v = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %v
}
define internal i32 @bid() {
  %v = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %v
}
)";

void replace_all(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

std::string vendor_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Gpu, testing::Values("cuda", "amdgpu"), vendor_name);
INSTANTIATE_TEST_SUITE_P(, Cuda, testing::Values("cuda"), vendor_name);
INSTANTIATE_TEST_SUITE_P(, Amd, testing::Values("amdgpu"), vendor_name);

void Gpu::SetUp() {
  library_ = dlopen(cuda() ? QD_DRIVERS_DIR "/libcuda.so.1" : QD_DRIVERS_DIR "/libamdhip64.so.6", RTLD_NOW);
  ASSERT_TRUE(library_) << dlerror();
  dumps_ = testing::TempDir() + "simulator-XXXXXX";
  ASSERT_TRUE(mkdtemp(dumps_.data()));
  setenv("QD_GPU_DUMP_DIR", dumps_.c_str(), 1);
  reset();
  ASSERT_EQ(either("cuInit", "hipInit", 0), 0);
  use_device(0);
}

void Gpu::TearDown() {
  if (!library_) return;
  std::filesystem::remove_all(dumps_);
  reset();
  for (const int device : retained_) call("cuDevicePrimaryCtxRelease_v2", device);
}

void* Gpu::symbol(const char* name) const {
  if (void* address = dlsym(library_, name)) return address;
  throw std::runtime_error(dlerror());
}

std::array<uint64_t, 4> Gpu::live() const {
  std::array<uint64_t, 4> counts{};
  call<void>("qd_sim_live", counts.data());
  return counts;
}

void Gpu::use_device(int device) {
  if (!cuda()) {
    ASSERT_EQ(call("hipSetDevice", device), 0);
    return;
  }
  void* context = nullptr;
  ASSERT_EQ(call("cuDevicePrimaryCtxRetain", &context, device), 0);
  retained_.push_back(device);
  ASSERT_EQ(call("cuCtxSetCurrent", context), 0);
}

int Gpu::upload(uint64_t destination, const void* source, size_t bytes) const {
  return either("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", destination, source, bytes, nullptr);
}

int Gpu::download(void* destination, uint64_t source, size_t bytes) const {
  return either("cuMemcpyDtoH_v2", "hipMemcpyDtoH", destination, source, bytes);
}

int Gpu::fill(uint64_t destination, unsigned char value, size_t bytes) const {
  return either("cuMemsetD8Async", "hipMemsetD8Async", destination, value, bytes, nullptr);
}

uint64_t Gpu::allocate(size_t bytes) const {
  uint64_t address = 0;
  EXPECT_EQ(try_allocate(&address, bytes), 0);
  return address;
}

uint64_t Gpu::zeros(size_t words) const {
  const uint64_t address = allocate(words * 4);
  EXPECT_EQ(fill(address, 0, words * 4), 0);
  return address;
}

uint32_t* Gpu::allocate_pinned(size_t bytes) const {
  uint32_t* host = nullptr;
  EXPECT_EQ(either("cuMemHostAlloc", "hipHostMalloc", &host, bytes, 2), 0);
  return host;
}

std::vector<uint32_t> Gpu::read(uint64_t address, size_t words) const {
  std::vector<uint32_t> values(words);
  EXPECT_EQ(download(values.data(), address, words * 4), 0);
  return values;
}

std::string Gpu::image() const {
  namespace elf = llvm::ELF;
  static unsigned serial = 0;
  ++serial;
  if (cuda()) return "// " + std::to_string(serial) + "\n.version 8.0\n.target sm_75\n";
  elf::Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', 2, 1, 1, elf::ELFOSABI_AMDGPU_HSA, 3},
                         .e_type = elf::ET_DYN,
                         .e_machine = elf::EM_AMDGPU,
                         .e_entry = serial,
                         .e_shoff = sizeof(header),
                         .e_flags = elf::EF_AMDGPU_MACH_AMDGCN_GFX90A,
                         .e_shentsize = 64,
                         .e_shnum = 2};
  return std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + std::string(128, '\0');
}

int Gpu::try_load(const std::string& ir, const std::string& image) {
  std::string text = (cuda() ? kNvptxPrelude : kAmdgpuPrelude) + ir;
  replace_all(text, "KERNEL", cuda() ? "ptx_kernel" : "amdgpu_kernel");
  replace_all(text, "LOCAL", cuda() ? "addrspace(0)" : "addrspace(5)");
  replace_all(
      text, "BARRIER",
      cuda() ? "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)" : "call void @llvm.amdgcn.s.barrier()");
  std::ofstream(dumps_ + "/" + llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(image)), true) + ".bc")
      << text;
  return either("cuModuleLoadData", "hipModuleLoadData", &module_, image.c_str());
}

void Gpu::load(const std::string& ir) {
  ASSERT_EQ(try_load(ir), 0);
  ASSERT_EQ(either("cuModuleGetFunction", "hipModuleGetFunction", &function_, module_, "k"), 0);
}

void Gpu::load_body(const std::string& body, const std::string& rest) {
  load(R"(define KERNEL void @k(ptr addrspace(1) %p, i64 %n) {
    entry:
      %tid = call i32 @tid()
      %bid = call i32 @bid()
      )" +
       body + "\n ret void\n}\n" + rest);
}

int Gpu::launch(Shape shape, std::vector<uint64_t> parameters) const {
  size_t size = parameters.size() * 8;
  void* extra[] = {reinterpret_cast<void*>(1), parameters.data(), reinterpret_cast<void*>(2), &size,
                   reinterpret_cast<void*>(cuda() ? 0 : 3)};
  return either("cuLaunchKernel", "hipModuleLaunchKernel", function_, shape.blocks, 1, 1, shape.threads, 1, 1,
                shape.shared_bytes, nullptr, nullptr, extra);
}

int Gpu::run(Shape shape, uint64_t p, uint64_t n) {
  EXPECT_EQ(launch(shape, {p, n}), 0);
  testing::internal::CaptureStderr();
  const int status = synchronize();
  messages_ = testing::internal::GetCapturedStderr();
  return status;
}

void Gpu::expect_fault(int status, const std::string& message, Shape shape, uint64_t p, uint64_t n) {
  EXPECT_EQ(run(shape, p, n), status);
  EXPECT_NE(messages_.find(message), std::string::npos) << messages_;
  EXPECT_EQ(synchronize(), status) << "the error must be sticky";
  reset();
}

}  // namespace qd::sim
