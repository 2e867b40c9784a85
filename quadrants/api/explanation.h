#pragma once

#include <span>
#include <string>
#include <vector>

#include "quadrants/core/ir/function.h"

namespace qd {

namespace codegen {
struct Remark;
}

// What became of a kernel's loops, and where the compiler's time went.
struct Explanation {
  struct Finding {
    std::string kind;  // "gather", "scatter" or "check"
    Location where;
    std::string subject;  // an array's name, or what is checked
    std::string reason;
    bool only_at_edges = false;  // the interior of each row does without
    int count = 1;               // of inlined or unrolled copies
  };

  struct Loop {
    std::string kind;  // "parallel", "serial", "inner", or "none" for the code outside all loops
    Location where;
    int depth = 0;
    int lanes = 1;
    std::string reason;  // for that number, unless it needs none
    std::vector<Finding> findings;
  };

  struct Stage {
    std::string name;
    double seconds = 0;
  };

  std::string target;
  std::vector<Loop> loops;  // in program order, each before those inside it
  std::vector<Stage> stages;
};

// `remarks` are about the nodes of `function`.
std::vector<Explanation::Loop> explain_loops(const ir::Function& function, std::span<const codegen::Remark> remarks,
                                             bool on_gpu);

}  // namespace qd
