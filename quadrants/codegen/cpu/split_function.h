#pragma once

namespace llvm {
class Function;
}

namespace qd::codegen {

// LLVM's back end takes more than linear time in the size of a function, and one thread for it. So a large function is
// cut into pieces of bounded size, which pass values through one frame and jump to each other with tail calls. Small
// loops stay whole.
//
// The function returns nothing, its stack slots are in its entry block, and each of its blocks follows one of its
// predecessors, as they do in the order of emission.
void split_if_large(llvm::Function& function);

}  // namespace qd::codegen
