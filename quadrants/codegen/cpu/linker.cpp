#include "quadrants/codegen/cpu/linker.h"

#include <llvm/Object/ELF.h>

#include <cstring>

#include "quadrants/core/error.h"

namespace qd::codegen {
namespace {

namespace ELF = llvm::ELF;
using ElfFile = llvm::object::ELF64LEFile;

template <class T>
T take(llvm::Expected<T> result) {
  if (!result) throw InternalError(llvm::toString(result.takeError()));
  return std::move(*result);
}

class Linker {
 public:
  explicit Linker(std::string_view object) : file_(take(ElfFile::create(object))), sections_(take(file_.sections())) {}

  LinkedImage link() {
    for (const auto& section : sections_) {
      const bool loaded = (section.sh_flags & ELF::SHF_ALLOC) != 0;
      starts_.push_back(loaded ? append(take(file_.getSectionContents(section)), section.sh_addralign) : 0);
      if (section.sh_type != ELF::SHT_SYMTAB) continue;
      symbols_ = take(file_.symbols(&section));
      names_ = take(file_.getStringTableForSymtab(section));
    }
    for (const auto& symbol : symbols_) {
      if (symbol.getType() == ELF::STT_FUNC && symbol.isDefined()) linked_.symbols[name_of(symbol)] = offset_of(symbol);
    }
    for (const auto& section : sections_) {
      if (section.sh_type != ELF::SHT_RELA) continue;
      for (const auto& relocation : take(file_.relas(section))) relocate(relocation, starts_[section.sh_info]);
    }
    return std::move(linked_);
  }

 private:
  // An import is its slot, followed by a jump through that slot for callers that need code to call.
  static constexpr std::array<uint8_t, 14> kImport{0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0x25, 0xF2, 0xFF, 0xFF, 0xFF};
  static constexpr uint64_t kJumpOffset = 8;

  uint64_t append(llvm::ArrayRef<uint8_t> data, uint64_t alignment) {
    std::vector<uint8_t>& bytes = linked_.image.bytes;
    const uint64_t start = llvm::alignTo(bytes.size(), std::max<uint64_t>(alignment, 1));
    bytes.resize(start);
    bytes.insert(bytes.end(), data.begin(), data.end());
    return start;
  }

  std::string name_of(const ElfFile::Elf_Sym& symbol) const { return take(symbol.getName(names_)).str(); }
  uint64_t offset_of(const ElfFile::Elf_Sym& symbol) const { return starts_.at(symbol.st_shndx) + symbol.st_value; }

  uint64_t import_slot(const std::string& name) {
    const auto [slot, is_new] = slots_.try_emplace(name);
    if (is_new) {
      slot->second = append(kImport, 16);
      linked_.image.imports.push_back({name, slot->second});
    }
    return slot->second;
  }

  void relocate(const ElfFile::Elf_Rela& relocation, uint64_t section_start) {
    const auto& symbol = symbols_[relocation.getSymbol(false)];
    const uint32_t type = relocation.getType(false);
    const bool direct = type == ELF::R_X86_64_PC32 || type == ELF::R_X86_64_PLT32;
    const bool through_slot =
        symbol.isUndefined() &&
        (type == ELF::R_X86_64_GOTPCREL || type == ELF::R_X86_64_GOTPCRELX || type == ELF::R_X86_64_REX_GOTPCRELX);
    if (!direct && !through_slot)
      throw InternalError("unexpected relocation " + file_.getRelocationTypeName(type).str());
    const uint64_t target =
        symbol.isDefined() ? offset_of(symbol) : import_slot(name_of(symbol)) + (direct ? kJumpOffset : 0);
    const uint64_t place = section_start + relocation.r_offset;
    const auto distance = static_cast<int32_t>(target + relocation.r_addend - place);
    std::memcpy(&linked_.image.bytes[place], &distance, sizeof(distance));
  }

  ElfFile file_;
  ElfFile::Elf_Shdr_Range sections_;
  ElfFile::Elf_Sym_Range symbols_;
  llvm::StringRef names_;
  std::vector<uint64_t> starts_;
  std::map<std::string, uint64_t> slots_;
  LinkedImage linked_;
};

}  // namespace

LinkedImage link_image(std::string_view object) { return Linker(object).link(); }

}  // namespace qd::codegen
