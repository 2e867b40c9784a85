#include "quadrants/api/build_id.h"

#include <link.h>

#include <span>

// The linker defines it, in each binary for that binary.
extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;  // NOLINT(bugprone-reserved-identifier)

namespace qd {

std::string_view build_id() {
  const char* start = reinterpret_cast<const char*>(&__ehdr_start);
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(start + __ehdr_start.e_phoff), __ehdr_start.e_phnum);
  uint64_t start_address = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) start_address = segment.p_vaddr;
  }
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto padded = [&](size_t bytes) { return (bytes + segment.p_align - 1) & ~(segment.p_align - 1); };
    const char* notes = start + (segment.p_vaddr - start_address);
    for (size_t offset = 0; offset < segment.p_memsz;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(notes + offset);
      const std::string_view owner(notes + offset + sizeof(*note), note->n_namesz);
      offset = padded(offset + sizeof(*note) + note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID && owner.starts_with(ELF_NOTE_GNU)) return {notes + offset, note->n_descsz};
      offset = padded(offset + note->n_descsz);
    }
  }
  return {};
}

}  // namespace qd
