#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "quadrants/core/artifact/formula.h"
#include "quadrants/core/artifact/signature.h"
#include "quadrants/core/artifact/site.h"

namespace qd {

// For a GPU, PTX or a code object. For the CPU, position-independent code and constants: the loader only has to copy
// them and fill in the import slots.
struct Image {
  struct Import {
    std::string name;
    uint64_t offset = 0;  // of an 8-byte slot that receives the function's address
  };

  std::vector<uint8_t> bytes;
  std::vector<Import> imports;
};

// One kernel function of a GPU image.
struct GpuTask {
  std::string name;
  std::vector<uint32_t> slots;  // of its parameters
  uint32_t block_size = 1;
  uint32_t shared_bytes = 0;
  // Any number of blocks does the whole task, so these only guide the choice.
  Formula iterations;
  uint32_t max_blocks = 1;
  uint32_t max_waves = 1;  // as a multiple of the blocks that the device runs at once
};

// An i32 on the device, which holds unless it is 0.
struct LaunchFlag {
  uint32_t slot = 0;    // of the array of rank 0 that it is, or 0 if it is in the frame
  uint32_t offset = 0;  // in the frame
};

// What a launch runs, and in which order.
struct LaunchNode {
  enum class Kind : uint8_t {
    Task,
    Sequence,
    Graph,   // a sequence at the root, which a GPU replays as a graph
    Repeat,  // a sequence that runs again if its flag holds afterwards
    When,    // a sequence that runs only if its flag holds
    Fork,    // its children may overlap, and hold only tasks
  };

  Kind kind = Kind::Sequence;
  uint64_t entry = 0;  // a task's offset in a CPU image, or its place among the GPU tasks
  std::vector<LaunchNode> children;
  LaunchFlag flag;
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
  std::vector<GpuTask> gpu_tasks;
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
