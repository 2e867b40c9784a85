// The builder, the text form and the verifier.
#include <fmt/format.h>

#include "oracle.h"
#include "quadrants/core/error.h"
#include "quadrants/core/ir/builder.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/core/ir/verifier.h"
#include "quadrants/core/passes/pipeline.h"
#include "support.h"

namespace qd::test {
namespace {

using namespace ir;

Number folded(Op op, Number x, Number y) {
  Builder b;
  const Value value = info(op).arity == 1 ? b.unary(op, b.constant(x)) : b.binary(op, b.constant(x), b.constant(y));
  return b.function().constant(value).value();
}

Number folded_cast(Number x, Type type) {
  Builder b;
  return b.function().constant(b.cast(b.constant(x), type)).value();
}

TEST(Folding, IntegersWrapLikeExactArithmetic) {
  for (const Type type : kIntegerTypes) {
    for (const Op op : ops_on(type)) {
      for (const Wide x : integer_edges(type)) {
        for (const Wide y : integer_edges(type)) {
          const auto exact = exact_integer(op, bits_of(type), x, y);
          const Number result = folded(op, Number::integer(type, x), Number::integer(type, y));
          if (!exact) continue;
          ASSERT_EQ(result.bits, static_cast<uint64_t>(wrap(type, *exact)))
              << fmt::format("{} {} {} {}", name_of(type), info(op).name, x, y);
        }
      }
    }
  }
}

template <class T>
void check_real_folds(Type type) {
  for (const Op op : ops_on(type)) {
    for (const T x : real_edges<T>()) {
      for (const T y : real_edges<T>()) {
        const Number result = folded(op, Number::real(type, x), Number::real(type, y));
        const double actual = result.type == Type::U1 ? result.bits : result.as_real();
        const bool rounded = std::isnan(actual) || static_cast<T>(actual) == actual;
        ASSERT_TRUE(rounded && agrees<T>(op, actual, exact_real(op, x, y)))
            << fmt::format("{} {} {} gave {}", info(op).name, x, y, actual);
      }
    }
  }
}

TEST(Folding, F32MatchesFloat) { check_real_folds<float>(Type::F32); }
TEST(Folding, F64MatchesDouble) { check_real_folds<double>(Type::F64); }

TEST(Folding, IntegerCastsMatchStaticCast) {
  for (const Type from : kIntegerTypes) {
    for (const Wide x : integer_edges(from)) {
      SCOPED_TRACE(fmt::format("{} {}", name_of(from), x));
      const Number number = Number::integer(from, x);
      for (const Type to : kIntegerTypes) EXPECT_EQ(folded_cast(number, to).bits, static_cast<uint64_t>(wrap(to, x)));
      EXPECT_EQ(folded_cast(number, Type::F32).as_real(), static_cast<float>(x));
      EXPECT_EQ(folded_cast(number, Type::F64).as_real(), static_cast<double>(x));
      EXPECT_EQ(folded_cast(number, Type::U1).bits, x != 0);
    }
  }
  // Going through a double would round this down to a tie, and then down again.
  constexpr int64_t kJustAboveTie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(folded_cast(Number::of(Type::I64, kJustAboveTie), Type::F32).as_real(), 0x1p60 + 0x1p37);
}

TEST(Folding, FloatToIntegerTruncatesAndSaturates) {
  const std::tuple<double, Type, Wide> cases[] = {
      {-2.9, Type::I32, -2},
      {300, Type::U8, 255},
      {-1, Type::U32, 0},
      {-129, Type::I8, -128},
      {NAN, Type::I32, 0},
      {0x1p31, Type::I32, INT32_MAX},
      {0x1p63, Type::I64, INT64_MAX},
      {0x1p63, Type::U64, 1UL << 63},
      {INFINITY, Type::U64, UINT64_MAX},
      {-1e300, Type::I64, INT64_MIN},
      {0.25, Type::U1, 1},
      {-0.0, Type::U1, 0},
  };
  for (const auto& [x, type, expected] : cases) {
    EXPECT_EQ(folded_cast(Number::real(Type::F64, x), type).bits, static_cast<uint64_t>(expected)) << x;
  }
}

TEST(Folding, AppliesIdentitiesOnlyWhereTheyAreExact) {
  Builder b;
  const Value i = b.leaf(Op::Arg, Type::I32, 1);
  const Value x = b.leaf(Op::Arg, Type::F32, 2);
  const auto real = [&](double value) { return b.constant(Number::real(Type::F32, value)); };
  EXPECT_EQ(b.binary_constant(Op::Sub, b.binary_constant(Op::Add, i, 3), 3), i);
  EXPECT_EQ(b.binary(Op::Sub, i, i), b.constant(Type::I32, 0));
  EXPECT_EQ(b.binary_constant(Op::FloorDiv, i, 8), b.binary_constant(Op::Shr, i, 3));
  EXPECT_EQ(b.cast(b.cast(i, Type::I64), Type::I32), i);
  EXPECT_EQ(b.binary(Op::Add, x, real(-0.0)), x);
  EXPECT_EQ(b.binary(Op::Div, x, real(4)), b.binary(Op::Mul, x, real(0.25)));

  const auto op_of_value = [&](Value value) { return b.function()[value].op; };
  EXPECT_EQ(op_of_value(b.binary_constant(Op::Quot, i, 8)), Op::Quot);        // -1 / 8 is 0, but -1 >> 3 is -1
  EXPECT_EQ(op_of_value(b.cast(b.cast(i, Type::I8), Type::I32)), Op::Cast);   // loses high bits
  EXPECT_EQ(op_of_value(b.cast(b.cast(i, Type::F32), Type::I32)), Op::Cast);  // loses low bits
  EXPECT_EQ(op_of_value(b.binary(Op::Add, x, real(0))), Op::Add);             // -0 + 0 is +0
  EXPECT_EQ(op_of_value(b.binary(Op::Mul, x, real(0))), Op::Mul);             // NaN
  EXPECT_EQ(op_of_value(b.binary(Op::Eq, x, x)), Op::Eq);                     // NaN
  EXPECT_EQ(op_of_value(b.binary(Op::Div, x, real(3))), Op::Div);             // 1 / 3 is rounded
}

TEST(Numbering, ReusesEqualPureValuesOnly) {
  Builder b;
  const Value x = b.leaf(Op::Arg, Type::I32, 1);
  const Value y = b.leaf(Op::Arg, Type::I32, 2);
  EXPECT_EQ(b.binary(Op::Sub, x, y), b.binary(Op::Sub, x, y));
  EXPECT_EQ(b.binary(Op::Mul, x, y), b.binary(Op::Mul, y, x));
  EXPECT_NE(b.binary(Op::Sub, x, y), b.binary(Op::Sub, y, x));
  EXPECT_NE(b.cast(x, Type::I64), b.cast(x, Type::U64));
  EXPECT_NE(b.constant(Number::real(Type::F32, 0.0)), b.constant(Number::real(Type::F32, -0.0)));
  const ArrayId variable = b.declare_scalar(Type::I32, 0);
  EXPECT_NE(b.load(variable), b.load(variable));
  EXPECT_NE(b.emit(Op::Random, Type::U32, {}), b.emit(Op::Random, Type::U32, {}));
}

TEST(Numbering, ReusesAValueOnlyWhileItsRegionIsOpen) {
  Builder b({.argument_slots = 3});
  const Value x = b.leaf(Op::Arg, Type::I32, 1);
  const Value outer = b.unary(Op::Neg, x);
  b.open_region();
  EXPECT_EQ(b.unary(Op::Neg, x), outer);
  const Value in_then = b.unary(Op::Abs, x);
  const Region then = b.close_region();
  b.open_region();
  const Value in_else = b.unary(Op::Abs, x);
  b.make_if(b.leaf(Op::Arg, Type::U1, 2), then, b.close_region());
  const Value after = b.unary(Op::Abs, x);
  EXPECT_NE(in_else, in_then);
  EXPECT_TRUE(after != in_then && after != in_else);
  EXPECT_NO_THROW(verify(b.finish()));
}

// Written exactly as the printer writes it.
constexpr std::string_view kEveryConstruct = R"(kernel "a \"quoted\" name" slots 9 frame 8
array "x" f32 argument slot 1 class 0 element 0 ( ? 4 )
array "bins" u64 argument slot 4 class 1 element 1 shifted large ( ? ? 3 8 )
array "" f64 frame slot 0 class 2 element 0 ( )
array "v" f32 local slot 0 class 3 element 0 ( )
site bounds "index {} of {}" ( i32 i32 )
site print "{:.2f}" ( f32 )
site assertion "too large" ( )
returns 2
store @2 f64:-0
parallel i32:0 i32:#2 { %0:i32 |
  declare @3
  check_index @0 %0 i32:#5
  %1:f32 = load @0 %0
  %2:u1 = lt %1 f32:inf
  check @2 %2
  %3:f32 = if %2 {
    %4:f32 = for i32:0 %0 %1 { %5:i32 %6:f32 |
      %7:f32 = mul %6 f32:1.5
      yield u1:1 %7
    }
    yield %4
  } {
    print @1 %1
    yield f32:nan
  }
  store @3 %3
  loop {
    %8:u32 = random
    %9:u64 = cast %8
    %10:u64 = atomic max @1 %0 i32:2 %9
    %11:u1 = eq %10 u64:-1
    yield %11
  }
  %12:f32 = load @3
  %13:f64 = cast %12
  %14:f64 = atomic add @2 %13
}
)";

TEST(Text, PrintsWhatWasParsed) { EXPECT_EQ(to_text(parse(kEveryConstruct)), kEveryConstruct); }

TEST(Text, RoundTripsAfterEveryPass) {
  Function function = parse(kEveryConstruct);
  const auto observe = [](std::string_view pass, const Function& after, double) {
    const std::string text = to_text(after);
    EXPECT_EQ(to_text(parse(text)), text) << "after " << pass;
  };
  run_pipeline(function, {.verify = true, .observe = observe});
  EXPECT_TRUE(contains(to_text(function), "task {"));
  EXPECT_TRUE(contains(to_text(function), "reduce add"));
}

Function parse_body(const std::string& body) {
  return parse(R"(kernel "k" slots 8 frame 0
    array "x" i32 argument slot 1 class 0 element 0 ( ? 4 )
    site assertion "{}" ( i32 ) )" +
               body);
}

TEST(Text, RefusesMalformedText) {
  for (const char* text : {"", "kernel k slots many frame 0", "kernel k slots 1 frame 0 array x i32 heap",
                           "kernel k slots 1 frame 0 array x i32 local slot 0 class 0 element 0 ( 4"}) {
    EXPECT_TRUE(throws<CompileError>("expected", [&] { parse(text); })) << text;
  }
  const std::pair<const char*, const char*> cases[] = {
      {"%0:i32 = frobnicate i32:1", "an op"},
      {"%0:i32 = const", "an op"},
      {"%0:i33 = neg i32:$4", "a type"},
      {"%0:i32 = neg i32:1x", "a number"},
      {"%0:i32 = neg %1", "a defined value"},
      {"%0:i32 = add i32:$4", "another number of operands"},
      {"%0:i32 = sqrt i32:$4", "other types for sqrt"},
      {"%0:i32 %1:i32 = neg i32:$4", "one name for each value"},
      {"neg i32:$4", "a result"},
      {"store i32:0 i32:1", "a reference"},
      {"%0:i32 = atomic nand @0 i32:0 i32:1", "one of"},
      {"loop { }", "a loop condition"},
      {"if u1:$4 { }", "expected {"},
      {"task {", "more text"},
  };
  for (const auto& [body, complaint] : cases) {
    EXPECT_TRUE(throws<CompileError>(complaint, [&] { parse_body(body); })) << body;
  }
}

TEST(Verifier, NamesTheBadNode) {
  const std::pair<const char*, const char*> cases[] = {
      {"%0:i32 = add i32:$4 i64:$5", "other types for add"},
      {"%0:i32 = lt i32:$4 i32:$5", "other types for lt"},
      {"%0:i32 = select i32:$4 i32:1 i32:2", "other types for select"},
      {"%0:f64 = bit_cast i32:$4", "other types for bit_cast"},
      {"store @0 i32:0 i32:$99", "(store) uses a value that is not in scope"},
      {"%0:f32 = load @0 i32:0", "(load) has the wrong types"},
      {"%0:i32 = load @0 i64:0", "(load) has the wrong types"},
      {"%0:i32 = load @0 i32:0 i32:0", "(load) has the wrong types"},
      {"%0:i32 = load @1 i32:0", "(load) has the wrong types"},
      {"store @0 i32:0 f32:1", "(store) has the wrong types"},
      {"declare @0", "(declare) has the wrong types"},
      {"check @0 u1:$4 f32:1", "(check) has the wrong types"},
      {"print @1 i32:1", "(print) has the wrong types"},
      {"if u1:$4 { %0:i32 = load @0 i32:0 } { } store @0 i32:0 %0", "(store) uses a value that is not in scope"},
      {"for i32:0 i32:9 { %0:i32 | yield u1:1 } store @0 %0 i32:0", "(store) uses a value that is not in scope"},
      {"%1:i32 = if u1:$4 { %0:i32 = load @0 i32:0 yield %0 } { yield %0 }", "(if) yields a value that is not in"},
      {"%1:i32 = if u1:$4 { %0:i32 = load @0 i32:0 yield %0 } { yield f32:0 }", "(if) is malformed"},
      {"if i32:$4 { } { }", "(if) is malformed"},
      {"loop { yield i32:1 }", "(loop) is malformed"},
      {"%1:f32 = loop i32:0 { %0:i32 | yield u1:0 f32:0 }", "(loop) is malformed"},
      {"for i64:0 i64:9 { %0:i64 | yield u1:1 }", "(for) is malformed"},
      {"parallel i32:0 i32:9 { %0:i32 %1:i32 | }", "(parallel) is malformed"},
      {"if u1:$4 { parallel i32:0 i32:9 { %0:i32 | } } { }", "(parallel) is malformed"},
      {"task { task { } }", "(task) is malformed"},
  };
  for (const auto& [body, complaint] : cases) {
    EXPECT_TRUE(throws<std::exception>(complaint, [&] { parse_body(body); })) << body;
  }
}

TEST(Verifier, RefusesAUseBeforeItsDefinition) {
  Function function = parse_body("%0:i32 = load @0 i32:0  store @0 i32:1 %0");
  std::ranges::reverse(function.body.nodes);
  EXPECT_TRUE(throws<InternalError>("(store) uses a value that is not in scope", [&] { verify(function); }));
}

}  // namespace
}  // namespace qd::test
