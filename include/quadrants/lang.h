// The kernel language, for the body of a Definition. Types promote and checks fail as they do in Python's kernels.
//
// Everything here belongs to the one body, and so to the one thread, that made it. Mistakes throw a CompileError.
#pragma once

#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>

#include "quadrants/types.h"

namespace quadrants::detail {
struct Computed;
struct Located;
}  // namespace quadrants::detail

namespace quadrants::lang {

using Where = std::source_location;

class Expr;
class Element;
class Variable;

// Whatever can be read, and the line that reads it. An operator can have no default argument, but this conversion can.
//
// A C++ number is a literal: it has the kernel's default float or integer type, and keeps its precision until it meets
// a wider one.
class QUADRANTS_API Operand {
 public:
  Operand(const Expr& value, Where where = Where::current());
  Operand(const Variable& variable, Where where = Where::current());
  Operand(Element&& element, Where where = Where::current());
  template <Value T>
    requires std::is_arithmetic_v<T>
  Operand(T literal, Where where = Where::current()) : Operand(&literal, type_of<T>.scalar, where) {}

 private:
  friend struct detail::Access;
  Operand(const void* literal, Type type, Where where);

  std::shared_ptr<const detail::Computed> value_;
  Where where_;
};

// A scalar, vector or matrix that has been computed. It never changes; a Variable does.
class QUADRANTS_API Expr {
 public:
  Expr(const Expr&) = default;
  Expr& operator=(const Expr&) = delete;
  // These read it now.
  Expr(const Variable& variable, Where where = Where::current());
  Expr(Element&& element, Where where = Where::current());

  ValueType type() const;
  Expr operator[](const Operand& index) const;
  Expr operator()(const Operand& row, const Operand& column) const;

 private:
  friend struct detail::Access;
  explicit Expr(std::shared_ptr<const detail::Computed> value) : value_(std::move(value)) {}

  std::shared_ptr<const detail::Computed> value_;
};

enum class Update : uint8_t { Add, Sub, Mul, Min, Max, And, Or, Xor, Exchange };

// What can be assigned to. As in Python, += -= *= &= |= and ^= are atomic.
class QUADRANTS_API Place {
 public:
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  Element operator[](const Operand& index) const;
  Element operator()(const Operand& row, const Operand& column) const;

  void operator+=(const Operand& value) const;
  void operator-=(const Operand& value) const;
  void operator*=(const Operand& value) const;
  void operator/=(const Operand& value) const;
  void operator&=(const Operand& value) const;
  void operator|=(const Operand& value) const;
  void operator^=(const Operand& value) const;

 protected:
  explicit Place(std::shared_ptr<const detail::Located> place) : place_(std::move(place)) {}
  void assign(const Operand& value) const;

 private:
  friend struct detail::Access;
  std::shared_ptr<const detail::Located> place_;
};

// An element of an array, or a component. It can be used only where it is written down: `auto old = x[i]` would
// otherwise see later stores, and `old += 1` would change the array. Write `Expr old = x[i]`, or, for a name that does
// stand for the element, `const Place& p = x[i]`.
class QUADRANTS_API Element : public Place {
 public:
  void operator=(const Operand& value) && { assign(value); }
  // Otherwise `x[i] = y[i]` would choose the deleted copy assignment.
  void operator=(Element&& other) &&;  // NOLINT(performance-noexcept-move-constructor)

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): they hide those that a named element could use.
  Element operator[](const Operand& index) && { return Place::operator[](index); }
  Element operator()(const Operand& row, const Operand& column) && { return Place::operator()(row, column); }
  void operator+=(const Operand& value) && { Place::operator+=(value); }
  void operator-=(const Operand& value) && { Place::operator-=(value); }
  void operator*=(const Operand& value) && { Place::operator*=(value); }
  void operator/=(const Operand& value) && { Place::operator/=(value); }
  void operator&=(const Operand& value) && { Place::operator&=(value); }
  void operator|=(const Operand& value) && { Place::operator|=(value); }
  void operator^=(const Operand& value) && { Place::operator^=(value); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  friend struct detail::Access;
  using Place::Place;
};

// A local variable, of its first value's type.
class QUADRANTS_API Variable : public Place {
 public:
  explicit Variable(const Operand& initial);
  void operator=(const Operand& value) const { assign(value); }
  void operator=(const Variable& other) const;
};

class QUADRANTS_API Array {
 public:
  Expr extent(int axis, Where where = Where::current()) const;

  // A vector stands for several indices, and `at({})` is the element of an array of rank 0.
  Element at(const std::vector<Operand>& indices, Where where = Where::current()) const;
  Element operator[](const Operand& i) const;
  Element operator()(const Operand& i, const Operand& j) const;
  Element operator()(const Operand& i, const Operand& j, const Operand& k) const;

 private:
  friend struct detail::Access;
  Array(uint64_t kernel, uint32_t id, uint32_t region) : kernel_(kernel), id_(id), region_(region) {}

  uint64_t kernel_;
  uint32_t id_;
  uint32_t region_;
};

// Parameters and results are in the order of these calls, which stand outside all branches and loops.
QUADRANTS_API Expr parameter(std::string name, ValueType type, Where where = Where::current());
QUADRANTS_API Array array_parameter(std::string name, ValueType element, int rank, Where where = Where::current());
QUADRANTS_API void result(const Operand& value);

template <Value T>
Expr parameter(std::string name, Where where = Where::current()) {
  return parameter(std::move(name), type_of<T>, where);
}
template <Value T>
Array array_parameter(std::string name, int rank = 1, Where where = Where::current()) {
  return array_parameter(std::move(name), type_of<T>, rank, where);
}

// An operation by its name in the op table. It works element by element, and a scalar stands for every element.
QUADRANTS_API Expr compute(std::string_view operation, const std::vector<Operand>& operands);
// Folds the elements of a vector or matrix with a binary operation.
QUADRANTS_API Expr reduce(std::string_view operation, const Operand& value);

#define QUADRANTS_UNARY(function, operation) \
  inline Expr function(const Operand& a) { return compute(operation, {a}); }
#define QUADRANTS_BINARY(function, operation) \
  inline Expr function(const Operand& a, const Operand& b) { return compute(operation, {a, b}); }
// clang-format off
QUADRANTS_UNARY(operator-, "neg") QUADRANTS_UNARY(operator~, "not") QUADRANTS_UNARY(operator!, "logical_not")
QUADRANTS_UNARY(abs, "abs") QUADRANTS_UNARY(sqrt, "sqrt") QUADRANTS_UNARY(rsqrt, "rsqrt")
QUADRANTS_UNARY(floor, "floor") QUADRANTS_UNARY(ceil, "ceil") QUADRANTS_UNARY(round, "round")
QUADRANTS_UNARY(sin, "sin") QUADRANTS_UNARY(cos, "cos") QUADRANTS_UNARY(tan, "tan") QUADRANTS_UNARY(tanh, "tanh")
QUADRANTS_UNARY(asin, "asin") QUADRANTS_UNARY(acos, "acos") QUADRANTS_UNARY(exp, "exp") QUADRANTS_UNARY(log, "log")
QUADRANTS_UNARY(log2, "log2") QUADRANTS_UNARY(popcount, "popcnt") QUADRANTS_UNARY(countl_zero, "clz")
QUADRANTS_BINARY(operator+, "add") QUADRANTS_BINARY(operator-, "sub") QUADRANTS_BINARY(operator*, "mul")
QUADRANTS_BINARY(operator&, "and") QUADRANTS_BINARY(operator|, "or") QUADRANTS_BINARY(operator^, "xor")
QUADRANTS_BINARY(operator<<, "shl") QUADRANTS_BINARY(operator>>, "shr")
QUADRANTS_BINARY(operator<, "lt") QUADRANTS_BINARY(operator<=, "le") QUADRANTS_BINARY(operator==, "eq")
QUADRANTS_BINARY(operator>, "gt") QUADRANTS_BINARY(operator>=, "ge") QUADRANTS_BINARY(operator!=, "ne")
QUADRANTS_BINARY(min, "min") QUADRANTS_BINARY(max, "max") QUADRANTS_BINARY(pow, "pow") QUADRANTS_BINARY(atan2, "atan2")
// % is C++'s, whose result has the sign of the dividend. floor_div and mod are Python's // and %.
QUADRANTS_BINARY(operator%, "rem") QUADRANTS_BINARY(floor_div, "floor_div") QUADRANTS_BINARY(mod, "mod")
#undef QUADRANTS_UNARY
#undef QUADRANTS_BINARY

// As in C++, it truncates if both are integers.
QUADRANTS_API Expr operator/(const Operand& a, const Operand& b);
// clang-format on
// An overload could not skip its second operand. Use & and |, or nest if_.
void operator&&(const Operand&, const Operand&) = delete;
void operator||(const Operand&, const Operand&) = delete;

// Both choices are computed.
inline Expr select(const Operand& condition, const Operand& a, const Operand& b) {
  return compute("select", {condition, a, b});
}

QUADRANTS_API Expr cast(const Operand& value, Type type);
QUADRANTS_API Expr bit_cast(const Operand& value, Type type);
// A float in [0, 1), or any integer.
QUADRANTS_API Expr random(Type type, Where where = Where::current());

template <Value T>
Expr cast(const Operand& value) {
  return cast(value, type_of<T>.scalar);
}
template <Value T>
Expr bit_cast(const Operand& value) {
  return bit_cast(value, type_of<T>.scalar);
}

// A part that is a vector gives all its elements.
QUADRANTS_API Expr vec(const std::vector<Operand>& parts, Where where = Where::current());
QUADRANTS_API Expr mat(int rows, int columns, const std::vector<Operand>& parts, Where where = Where::current());
// Of matrices and vectors. Of two vectors, it is their dot product.
QUADRANTS_API Expr matmul(const Operand& a, const Operand& b);
QUADRANTS_API Expr transpose(const Operand& matrix);
QUADRANTS_API Expr cross(const Operand& a, const Operand& b);
QUADRANTS_API Expr norm_sqr(const Operand& value);
QUADRANTS_API Expr norm(const Operand& value);
inline Expr dot(const Operand& a, const Operand& b) { return matmul(a, b); }
inline Expr sum(const Operand& value) { return reduce("add", value); }

// These return the previous value.
QUADRANTS_API Expr atomic(Update update, const Place& place, const Operand& value);
QUADRANTS_API Expr compare_and_swap(const Place& place, const Operand& expected, const Operand& desired);

// As Python's `range`. One operand is the end.
struct Range {
  template <class End>
    requires std::constructible_from<Operand, End&&, Where>
  Range(End&& end, Where where = Where::current()) : bounds{{0, where}, Operand(std::forward<End>(end), where)} {}
  Range(const Operand& begin, const Operand& end) : bounds{begin, end} {}
  Range(const Operand& begin, const Operand& end, const Operand& step) : bounds{begin, end, step} {}

  std::vector<Operand> bounds;
};

// Each body is called once. Nothing that it computes can be used after it; assign to a Variable from outside.
using Body = std::function<void()>;
using LoopBody = std::function<void(const std::vector<Expr>& indices)>;

QUADRANTS_API void if_(const Operand& condition, const Body& then, const Body& otherwise = {});
QUADRANTS_API void while_(const std::function<Expr()>& condition, const Body& body, Where where = Where::current());
// The ranges nest, the last fastest. A parallel loop stands outside all branches and loops.
QUADRANTS_API void loop(const std::vector<Range>& ranges, bool parallel, const LoopBody& body,
                        Where where = Where::current());
// Each must be the last thing in its body.
QUADRANTS_API void break_(Where where = Where::current());
QUADRANTS_API void continue_(Where where = Where::current());

inline void for_(const Range& range, const std::function<void(Expr)>& body, Where where = Where::current()) {
  loop({range}, false, [&](const auto& i) { body(i[0]); }, where);
}
inline void parallel_for(const Range& range, const std::function<void(Expr)>& body, Where where = Where::current()) {
  loop({range}, true, [&](const auto& i) { body(i[0]); }, where);
}
inline void parallel_for(const Range& a, const Range& b, const std::function<void(Expr, Expr)>& body,
                         Where where = Where::current()) {
  loop({a, b}, true, [&](const auto& i) { body(i[0], i[1]); }, where);
}
inline void parallel_for(const Range& a, const Range& b, const Range& c,
                         const std::function<void(Expr, Expr, Expr)>& body, Where where = Where::current()) {
  loop({a, b, c}, true, [&](const auto& i) { body(i[0], i[1], i[2]); }, where);
}

// These stand outside all branches and loops, and the parallel loops in their bodies stay parallel. With any of them,
// a GPU launches the kernel as one graph. A condition is called after its body, and gives an integer or a comparison.
using Condition = std::function<Expr()>;
QUADRANTS_API void launch_as_graph(Where where = Where::current());
QUADRANTS_API void do_while(const Body& body, const Condition& again, Where where = Where::current());
// The sections may overlap, and have all finished afterwards.
QUADRANTS_API void parallel_sections(const std::vector<Body>& sections, Where where = Where::current());
// It comes after the parameters and before any statement, and adds an int64_t parameter: the label to resume from, or
// kNoCheckpoint. The kernel's only result is then the label of the checkpoint that has yielded, or kNoCheckpoint.
QUADRANTS_API void resumable(Where where = Where::current());
QUADRANTS_API void checkpoint(int64_t label, const Body& body, const Condition& yields, Where where = Where::current());

// A part of a message: text, or a value with an optional format such as ".3f".
struct Piece {
  Piece(const char* text) : text(text) {}
  Piece(std::string text) : text(std::move(text)) {}
  template <class T>
    requires std::constructible_from<Operand, T&&, Where>
  Piece(T&& value, std::string format = {}, Where where = Where::current())
      : text(std::move(format)), value{Operand(std::forward<T>(value), where)} {}

  std::string text;
  std::vector<Operand> value;  // one or none
};

// A failure stops the kernel, and reaches the host as an AssertionError.
QUADRANTS_API void assert_(const Operand& condition, std::initializer_list<Piece> message = {"assertion failed"});
// Prints one line.
QUADRANTS_API void print(std::initializer_list<Piece> pieces, Where where = Where::current());

// For GPUs, inside a parallel loop, whose consecutive iterations form blocks of threads. block_dim comes first.
QUADRANTS_API void block_dim(int threads, Where where = Where::current());
QUADRANTS_API Array shared_array(ValueType element, const Shape& shape, Where where = Where::current());
QUADRANTS_API Expr thread_index(Where where = Where::current());
QUADRANTS_API void barrier(Where where = Where::current());
// All lanes of a subgroup take part: 32 on CUDA, and 64 on AMD. `lane` counts modulo that, and a ballot is a uint64_t.
QUADRANTS_API Expr shuffle(const Operand& value, const Operand& lane);
QUADRANTS_API Expr ballot(const Operand& predicate);

}  // namespace quadrants::lang
