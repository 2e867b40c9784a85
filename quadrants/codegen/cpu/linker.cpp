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

struct Object {
  explicit Object(std::string_view bytes) : file(take(ElfFile::create(bytes))), sections(take(file.sections())) {}

  std::string name_of(const ElfFile::Elf_Sym& symbol) const { return take(symbol.getName(names)).str(); }
  uint64_t offset_of(const ElfFile::Elf_Sym& symbol) const { return starts.at(symbol.st_shndx) + symbol.st_value; }

  ElfFile file;
  ElfFile::Elf_Shdr_Range sections;
  ElfFile::Elf_Sym_Range symbols;
  llvm::StringRef names;
  std::vector<uint64_t> starts;  // of each section in the image
};

class Linker {
 public:
  LinkedImage link(std::vector<Object> objects) {
    for (Object& object : objects) place(object);
    for (const Object& object : objects) {
      for (const auto& section : object.sections) {
        if (section.sh_type != ELF::SHT_RELA) continue;
        for (const auto& relocation : take(object.file.relas(section)))
          relocate(object, relocation, object.starts[section.sh_info]);
      }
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

  void place(Object& object) {
    for (const auto& section : object.sections) {
      const bool loaded = (section.sh_flags & ELF::SHF_ALLOC) != 0;
      object.starts.push_back(loaded ? append(take(object.file.getSectionContents(section)), section.sh_addralign) : 0);
      if (section.sh_type != ELF::SHT_SYMTAB) continue;
      object.symbols = take(object.file.symbols(&section));
      object.names = take(object.file.getStringTableForSymtab(section));
    }
    for (const auto& symbol : object.symbols) {
      if (symbol.getBinding() == ELF::STB_GLOBAL && symbol.isDefined())
        linked_.symbols[object.name_of(symbol)] = object.offset_of(symbol);
    }
  }

  uint64_t import_slot(const std::string& name) {
    const auto [slot, is_new] = slots_.try_emplace(name);
    if (is_new) {
      slot->second = append(kImport, 16);
      linked_.image.imports.push_back({name, slot->second});
    }
    return slot->second;
  }

  uint64_t target_of(const Object& object, const ElfFile::Elf_Sym& symbol, bool direct) {
    if (symbol.isDefined()) return object.offset_of(symbol);
    const std::string name = object.name_of(symbol);
    const auto defined = linked_.symbols.find(name);
    if (direct && defined != linked_.symbols.end()) return defined->second;
    return import_slot(name) + (direct ? kJumpOffset : 0);
  }

  void relocate(const Object& object, const ElfFile::Elf_Rela& relocation, uint64_t section_start) {
    const auto& symbol = object.symbols[relocation.getSymbol(false)];
    const uint32_t type = relocation.getType(false);
    const bool direct = type == ELF::R_X86_64_PC32 || type == ELF::R_X86_64_PLT32;
    const bool through_slot =
        symbol.isUndefined() &&
        (type == ELF::R_X86_64_GOTPCREL || type == ELF::R_X86_64_GOTPCRELX || type == ELF::R_X86_64_REX_GOTPCRELX);
    if (!direct && !through_slot)
      throw InternalError("unexpected relocation " + object.file.getRelocationTypeName(type).str());
    const uint64_t target = target_of(object, symbol, direct);
    const uint64_t place = section_start + relocation.r_offset;
    const auto distance = static_cast<int32_t>(target + relocation.r_addend - place);
    std::memcpy(&linked_.image.bytes[place], &distance, sizeof(distance));
  }

  std::map<std::string, uint64_t> slots_;
  LinkedImage linked_;
};

}  // namespace

LinkedImage link_image(std::span<const std::string> objects) { return Linker().link({objects.begin(), objects.end()}); }

}  // namespace qd::codegen
