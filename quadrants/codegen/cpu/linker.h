#pragma once

#include <map>
#include <span>
#include <string>

#include "quadrants/core/artifact/artifact.h"

namespace qd::codegen {

struct LinkedImage {
  Image image;
  std::map<std::string, uint64_t> symbols;
};

// Lays out relocatable x86-64 ELF objects as one block that runs at any page-aligned address. Each symbol that none
// defines becomes an import.
LinkedImage link_image(std::span<const std::string> objects);

}  // namespace qd::codegen
