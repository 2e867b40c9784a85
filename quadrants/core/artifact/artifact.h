#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quadrants/core/artifact/signature.h"
#include "quadrants/core/artifact/site.h"

namespace qd {

// Position-independent code and constants. The loader only has to copy it and fill in the import slots.
struct Image {
  struct Import {
    std::string name;
    uint64_t offset = 0;  // of an 8-byte slot that receives the function's address
  };

  std::vector<uint8_t> bytes;
  std::vector<Import> imports;
};

// What a launch runs, and in which order.
struct LaunchNode {
  enum class Kind : uint8_t { Task, Sequence };

  Kind kind = Kind::Sequence;
  uint64_t entry = 0;  // a task's offset in the image
  std::vector<LaunchNode> children;
};

// A compiled kernel as plain data: all that the runtime needs, and the only thing that passes from the compiler to it.
struct Artifact {
  struct Result {
    Type type = Type::Void;
    uint32_t frame_offset = 0;
  };

  std::string name;
  std::string target;
  Image image;
  LaunchNode launch;
  Signature signature;
  std::vector<Layout> layouts;  // what the code assumes of each array
  uint32_t frame_bytes = 0;
  std::vector<Result> results;
  std::vector<Site> sites;
  std::vector<Location> locations;
  bool uses_random = false;
  bool may_run_long = false;  // it has a serial loop whose length is unknown
};

}  // namespace qd
