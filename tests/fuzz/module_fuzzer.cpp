// The module reader. The input is a file, and also, to get past the checksum, the payload of one.
#include <cstdlib>

#include "quadrants/core/artifact/module.h"
#include "quadrants/core/artifact/variants.h"

namespace qd::aot {
namespace {

// What the runtime does with an artifact, short of running its code.
void use(const Artifact& artifact) {
  const std::vector<uint64_t> slots(artifact.signature.slots, 3);
  for (const GpuTask& task : artifact.gpu_tasks) {
    if (!task.iterations.steps.empty()) task.iterations.evaluate(slots);
  }
  for (const Site& site : artifact.sites) describe_location(artifact.locations, site.location);
}

void read(std::string_view bytes) try {
  const Module module = module_from_bytes(bytes);
  const std::string written = to_bytes(module);
  if (to_bytes(module_from_bytes(written)) != written) std::abort();
  for (const Kernel& kernel : module.kernels) {
    for (const Build& build : kernel.builds) {
      for (const Variant& variant : build.variants) {
        covers(build.variants.front().layouts, variant.layouts);
        use(artifact_of(build, variant));
      }
    }
  }
} catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace
}  // namespace qd::aot

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  qd::aot::read(bytes);
  qd::aot::read(qd::aot::kEnvelope.seal(bytes.substr(std::min(size, qd::Envelope::kHeaderBytes))));
  return 0;
}
