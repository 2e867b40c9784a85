#pragma once

namespace qd::codegen {

class Machine;

void optimise_for_gpu(Machine& machine);

}  // namespace qd::codegen
