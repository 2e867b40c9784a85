// What a launch repeats, skips or overlaps.
#include "quadrants/embed/compiler/trace.h"

namespace quadrants::lang {
namespace {

using namespace detail;

static_assert(kNoCheckpoint == qd::ir::kNoCheckpoint);

// Runs the body of the stage that has just begun, and ends it. It ends if the body throws too, so that the caller may
// catch the exception and go on.
void finish_stage(Trace& t, const Body& body, const Condition* condition, const Where& where) {
  std::optional<fe::Tensor> flag;
  const auto end = [&] { Trace::at(where, [&](Trace& trace) { trace.stages.end(flag); }); };
  if (condition) flag = t.c.scalar(t.c.b.constant(qd::Type::I32, 0));
  try {
    body();
    if (condition) flag = t.read(Operand((*condition)(), where));
  } catch (...) {
    end();
    throw;
  }
  end();
}

}  // namespace

void launch_as_graph(Where where) {
  Trace::at(where, [](Trace& t) { t.stages.make_graph(); });
}

void do_while(const Body& body, const Condition& again, Where where) {
  Trace::at(where, [&](Trace& t) {
    t.stages.begin_repeat();
    finish_stage(t, body, &again, where);
  });
}

void parallel_sections(const std::vector<Body>& sections, Where where) {
  Trace::at(where, [&](Trace& t) {
    t.stages.begin_fork();
    const auto all = [&] {
      for (const Body& section : sections) {
        t.stages.begin_section();
        finish_stage(t, section, nullptr, where);
      }
    };
    finish_stage(t, all, nullptr, where);
  });
}

void resumable(Where where) {
  const Expr from = parameter<int64_t>("from_checkpoint", where);
  Trace::at(where, [&](Trace& t) {
    t.stages.make_resumable(t.read(Operand(from, where)));
    t.interface.result.parts.push_back({qd::aot::Result::Kind::Value, "checkpoint", qd::Type::I64});
  });
}

void checkpoint(int64_t label, const Body& body, const Condition& yields, Where where) {
  Trace::at(where, [&](Trace& t) {
    t.stages.begin_checkpoint(label);
    finish_stage(t, body, &yields, where);
  });
}

}  // namespace quadrants::lang
