// Branches, loops, messages and the operations of a GPU's block.
#include "quadrants/core/frontend/block.h"
#include "quadrants/core/frontend/expressions.h"
#include "quadrants/embed/compiler/trace.h"

namespace quadrants::lang {
namespace {

using namespace detail;

// A branch or loop. If its body throws, it ends there, so that the caller may catch the exception and go on.
class Statement {
 public:
  explicit Statement(Trace& trace) : trace_(trace), level_(trace.flow.level()) {}

  void run(const Body& body) const {
    try {
      body();
    } catch (...) {
      trace_.has_jumped = false;
      trace_.flow.unwind(level_);
      throw;
    }
    trace_.has_jumped = false;
  }

  // A loop's own node is made last, and takes the loop's line.
  void end(const Where& where) const {
    Trace::at(where, [](Trace& t) { t.flow.end(); });
  }

 private:
  Trace& trace_;
  size_t level_;
};

fe::Text text_of(const Trace& t, std::initializer_list<Piece> pieces) {
  fe::Text text;
  for (const Piece& piece : pieces) {
    if (piece.value.empty()) {
      text.emplace_back(piece.text);
    } else {
      text.emplace_back(fe::Formatted{t.read(piece.value.front()), piece.text});
    }
  }
  return text;
}

fe::Range range_of(const Trace& t, const Range& range) {
  const std::vector<fe::Tensor> bounds = t.read(range.bounds);
  for (const fe::Tensor& bound : bounds) {
    if (is_float(bound.type())) fe::fail(Kind::Type, "a loop bound must be an integer, not {}", name_of(bound.type()));
  }
  return {bounds.at(0), bounds.at(1), bounds.size() > 2 ? std::optional(bounds[2]) : std::nullopt};
}

}  // namespace

void if_(const Operand& condition, const Body& then, const Body& otherwise) {
  Trace::at(where_of(condition), [&](Trace& t) {
    const Statement statement(t);
    t.flow.begin_if(t.read(condition));
    statement.run(then);
    if (otherwise) {
      t.flow.begin_else();
      statement.run(otherwise);
    }
    statement.end(where_of(condition));
  });
}

void while_(const std::function<Expr()>& condition, const Body& body, Where where) {
  Trace::at(where, [&](Trace& t) {
    const Statement statement(t);
    t.flow.begin_loop();
    statement.run([&] {
      if_({condition(), where}, [] {}, [&] { break_(where); });
      body();
    });
    statement.end(where);
  });
}

void loop(const std::vector<Range>& ranges, bool parallel, const LoopBody& body, Where where) {
  Trace::at(where, [&](Trace& t) {
    if (parallel) t.require_top_level("a parallel loop");
    std::vector<fe::Range> axes;
    axes.reserve(ranges.size());
    for (const Range& range : ranges) axes.push_back(range_of(t, range));
    const Statement statement(t);
    std::vector<Expr> indices;
    for (fe::Tensor& index : t.flow.begin_for(axes, parallel)) indices.push_back(t.expr(std::move(index)));
    statement.run([&] { body(indices); });
    statement.end(where);
  });
}

void break_(Where where) {
  Trace::at(where, [](Trace& t) {
    t.flow.break_loop();
    t.has_jumped = true;
  });
}

void continue_(Where where) {
  Trace::at(where, [](Trace& t) {
    t.flow.continue_loop();
    t.has_jumped = true;
  });
}

void assert_(const Operand& condition, std::initializer_list<Piece> message) {
  const auto fail = [&](Trace& t) { fe::fail_assertion(t.c, text_of(t, message)); };
  if_(condition, [] {}, [&] { Trace::at(where_of(condition), fail); });
}

void print(std::initializer_list<Piece> pieces, Where where) {
  Trace::at(where, [&](Trace& t) {
    fe::Text text = text_of(t, pieces);
    text.emplace_back("\n");
    fe::print(t.c, text);
  });
}

void block_dim(int threads, Where where) {
  Trace::at(where, [&](Trace& t) {
    if (t.c.b.depth() != 1) fe::fail(Kind::Syntax, "block_dim must come first in the body of a parallel loop");
    fe::set_block_dim(t.c, threads);
  });
}

Expr thread_index(Where where) {
  return Trace::at(where, [](Trace& t) { return t.expr(*fe::block_operation(t.c, "thread_index", {})); });
}

void barrier(Where where) {
  Trace::at(where, [](Trace& t) { fe::block_operation(t.c, "barrier", {}); });
}

Expr shuffle(const Operand& value, const Operand& lane) {
  return Trace::at(where_of(value), [&](Trace& t) {
    const std::array operands{t.read(value), t.read(lane), t.read(64), t.read(-1)};
    return t.expr(*fe::block_operation(t.c, "shuffle", operands));
  });
}

Expr ballot(const Operand& predicate) {
  return Trace::at(where_of(predicate), [&](Trace& t) {
    return t.expr(*fe::block_operation(t.c, "ballot", std::array{t.read(predicate), t.read(-1)}));
  });
}

}  // namespace quadrants::lang
