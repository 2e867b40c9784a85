#pragma once

namespace llvm {
class Function;
}

namespace qd::codegen {

// Arguments are loaded on entry. Hundreds of them would only be spilled again, which takes the register allocator time
// for each in each block. So if there are many, each is loaded where it is used, or ahead of a small loop that uses it.
void sink_argument_loads(llvm::Function& function);

}  // namespace qd::codegen
