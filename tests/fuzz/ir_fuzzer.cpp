// The IR parser. What it accepts has passed the verifier, and must print.
#include "quadrants/core/error.h"
#include "quadrants/core/ir/text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  qd::ir::to_text(qd::ir::parse({reinterpret_cast<const char*>(data), size}));
  return 0;
} catch (const qd::CompileError&) {
  return 0;
}
