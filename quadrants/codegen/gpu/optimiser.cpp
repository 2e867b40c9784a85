#include "quadrants/codegen/gpu/optimiser.h"

#include <llvm/Passes/PassBuilder.h>

#include "quadrants/codegen/llvm/machine.h"

namespace qd::codegen {

// Unlike lanes, scalar threads gain from the standard pipeline: it unrolls, inlines the math library, and narrows
// arithmetic from the ranges of thread indices.
void optimise_for_gpu(Machine& machine) {
  llvm::PipelineTuningOptions tuning;
  tuning.LoopInterleaving = tuning.LoopVectorization = tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine.target, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O3).run(machine.module, modules);
}

}  // namespace qd::codegen
