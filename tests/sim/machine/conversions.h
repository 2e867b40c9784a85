// Hooks for the instructions that convert narrow floats. They share nothing with the compiler's own conversions.
#pragma once

#include "machine/hooks.h"

namespace qd::sim::hooks {

// cvt.rn.bf16.f32 and v_cvt_pk_bf16_f32.
Word round_to_bf16(Word f32);

// In these, `is_e5m2` chooses between the two kinds of FP8.
// cvt.rn.satfinite.{e4m3x2,e5m2x2}.f32, for one of its operands.
Word saturate_to_fp8(Word is_e5m2, Word f32);
// v_cvt_pk_{fp8,bf8}_f32, likewise, in the default mode, which does not saturate.
Word round_to_fp8(Word is_e5m2, Word f32);
// The f32 for the low byte.
Word widen_fp8(Word is_e5m2, Word byte);

}  // namespace qd::sim::hooks
