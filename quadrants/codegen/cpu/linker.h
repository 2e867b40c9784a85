#pragma once

#include <map>
#include <string>
#include <string_view>

#include "quadrants/core/artifact/artifact.h"

namespace qd::codegen {

struct LinkedImage {
  Image image;
  std::map<std::string, uint64_t> symbols;
};

// Lays out a relocatable x86-64 ELF object as one block that runs at any page-aligned address. Each undefined symbol
// becomes an import.
LinkedImage link_image(std::string_view object);

}  // namespace qd::codegen
