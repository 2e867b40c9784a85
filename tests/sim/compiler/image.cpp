#include "compiler/image.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/ELF.h>
#include <llvm/Support/SHA256.h>

#include <cstdlib>
#include <cstring>

#include "machine/status.h"

namespace qd::sim {
namespace {

namespace elf = llvm::ELF;

// What follows a directive that starts a line, up to the end of its first operand.
llvm::StringRef directive(llvm::StringRef ptx, llvm::StringRef name) {
  while (!ptx.empty()) {
    auto [line, rest] = ptx.split('\n');
    line = line.ltrim();
    if (line.consume_front(name)) return line.ltrim().take_until([](char c) { return c == ',' || llvm::isSpace(c); });
    ptx = rest;
  }
  return {};
}

// PTX 7.x came with CUDA 11.x, and so on. CUDA 12.6 brought no new version, so the rest of that series is one behind.
int first_driver_for_ptx(int major, int minor) {
  if (major == 8 && minor >= 6) ++minor;
  return (major + 4) * 1000 + minor * 10;
}

std::string_view accept_ptx(std::string_view ptx, const Hardware& hardware, int driver_version) {
  llvm::StringRef version = directive(ptx, ".version");
  llvm::StringRef target = directive(ptx, ".target");
  int major = 0;
  int minor = 0;
  unsigned model = 0;
  if (version.consumeInteger(10, major) || !version.consume_front(".") || version.consumeInteger(10, minor) ||
      !target.consume_front("sm_") || target.consumeInteger(10, model)) {
    throw Error{Status::kInvalidImage, "the image is not PTX with a .version and a .target"};
  }
  if (first_driver_for_ptx(major, minor) > driver_version) {
    throw Error{Status::kUnsupportedPtxVersion,
                fmt::format("PTX {}.{} is too new for driver {}", major, minor, driver_version)};
  }
  // The suffix `a` ties the code to one model, and `f` to one family.
  if (model > hardware.model || (target == "a" && model != hardware.model) ||
      (target == "f" && model / 10 != hardware.model / 10)) {
    throw Error{Status::kInvalidPtx,
                fmt::format("PTX for sm_{}{} cannot run on {}", model, target.str(), hardware.arch)};
  }
  return ptx;
}

std::string_view accept_code_object(const char* image, const Hardware& hardware, int driver_version) {
  constexpr int kFirstRuntimeForV6 = 60300000;
  if (std::strncmp(image, elf::ElfMagic, 4) != 0) throw Error{Status::kInvalidImage, "the image is not an ELF file"};
  elf::Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  if (header.e_machine != elf::EM_AMDGPU || header.e_type != elf::ET_DYN ||
      header.e_ident[elf::EI_OSABI] != elf::ELFOSABI_AMDGPU_HSA) {
    throw Error{Status::kInvalidImage, "the image is not a linked AMDHSA code object"};
  }
  if (header.e_ident[elf::EI_ABIVERSION] >= elf::ELFABIVERSION_AMDGPU_HSA_V6 && driver_version < kFirstRuntimeForV6) {
    throw Error{Status::kInvalidImage, "a version 6 code object needs ROCm 6.3"};
  }
  const auto needs = [&](uint32_t field, uint32_t value, const char* feature) {
    return (header.e_flags & field) == value && hardware.arch.find(feature) == std::string::npos;
  };
  if ((header.e_flags & elf::EF_AMDGPU_MACH) != hardware.model ||
      needs(elf::EF_AMDGPU_FEATURE_XNACK_V4, elf::EF_AMDGPU_FEATURE_XNACK_ON_V4, "xnack+") ||
      needs(elf::EF_AMDGPU_FEATURE_XNACK_V4, elf::EF_AMDGPU_FEATURE_XNACK_OFF_V4, "xnack-") ||
      needs(elf::EF_AMDGPU_FEATURE_SRAMECC_V4, elf::EF_AMDGPU_FEATURE_SRAMECC_ON_V4, "sramecc+") ||
      needs(elf::EF_AMDGPU_FEATURE_SRAMECC_V4, elf::EF_AMDGPU_FEATURE_SRAMECC_OFF_V4, "sramecc-")) {
    throw Error{Status::kNoBinaryForGpu,
                fmt::format("a code object with flags {:#x} cannot run on {}", header.e_flags, hardware.arch)};
  }
  return {image, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize};
}

}  // namespace

std::string_view accept_image(const void* image, const Hardware& hardware, int driver_version) {
  const auto* bytes = static_cast<const char*>(image);
  return hardware.vendor == Vendor::kCuda ? accept_ptx(bytes, hardware, driver_version)
                                          : accept_code_object(bytes, hardware, driver_version);
}

std::string dump_path(std::string_view image) {
  const char* folder = std::getenv("QD_GPU_DUMP_DIR");
  if (!folder) throw Error{Status::kInvalidImage, "QD_GPU_DUMP_DIR must be set, since only saved modules can be run"};
  const auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(image));
  return fmt::format("{}/{}.bc", folder, llvm::toHex(hash, /*LowerCase=*/true));
}

}  // namespace qd::sim
