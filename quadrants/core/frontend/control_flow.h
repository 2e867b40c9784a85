#pragma once

#include "quadrants/core/frontend/context.h"

namespace qd::frontend {

struct Range {
  Tensor begin;
  Tensor end;
  std::optional<Tensor> step;
};

// Builds branches, loops and inlined calls from begin and end marks.
//
// The IR has no jumps. `break`, `continue` and `return` raise flags, and whatever they skip goes under a branch on
// those flags. On SIMD lanes the flags are the masks, so no later stage has to know about early exits. The caller adds
// nothing to a block after one of the three.
class ControlFlow {
 public:
  explicit ControlFlow(Context& context) : c_(context) {}

  void begin_if(const Tensor& condition);
  void begin_else();
  // Returns the indices. Several ranges nest, the last fastest.
  std::vector<Tensor> begin_for(std::span<const Range> ranges, bool parallel);
  // Runs until a break.
  void begin_loop();
  void begin_call();
  // Holds one call, which may run again from inside, `levels` routines further in.
  void begin_routine(int64_t stack_bytes);
  void call_routine(int64_t levels);
  // Ends what began last.
  void end();

  // Ends all that has begun since level() was taken, to go on after an error.
  void unwind(size_t level);
  size_t level() const { return frames_.size(); }

  void break_loop();
  void continue_loop();
  void leave_call();

 private:
  static constexpr size_t kNoFrame = ~size_t{0};

  struct Frame {
    enum class Kind : uint8_t { If, Guard, For, Loop, Parallel, Call, Routine };

    Kind kind;
    ir::Values operands;
    size_t depth = 0;                 // of the region that its statements go into
    bool inner_axis = false;          // a For that is one statement with the frame around it
    bool escaped = false;             // something inside jumps to a frame further out
    std::optional<ir::Region> then;   // once the else arm has begun
    std::optional<ir::ArrayId> left;  // the rest of this round or call is skipped
    std::optional<ir::ArrayId> stop;  // there is no further round

    bool is_scope() const { return kind != Kind::If && kind != Kind::Guard; }
  };

  ir::Values push(Frame::Kind kind, ir::Values operands, size_t params = 0);
  void close_top();
  void close_guards();
  size_t innermost(bool call) const;
  void escape(size_t target, bool stops_target);
  ir::Value bound(const Tensor& value);
  ir::Value trip_count(ir::Value begin, ir::Value end, ir::Value step);

  Context& c_;
  std::vector<Frame> frames_;
};

}  // namespace qd::frontend
