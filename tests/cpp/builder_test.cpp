// The kernel language in C++.
#include <cmath>
#include <numeric>

#include "embed_support.h"

namespace quadrants::test {
namespace {

using namespace lang;

QD_ON_EACH_ARCH(Builder);

// What would be silently wrong must not compile.
static_assert(!std::is_convertible_v<Element&, Operand> && !std::is_assignable_v<Expr&, Expr>);
static_assert(!std::is_constructible_v<bool, Expr> && !std::is_copy_constructible_v<Variable>);
template <class T>
constexpr std::array kUses{requires { std::declval<T>()[0]; }, requires { std::declval<T>()(0, 0); },
                           requires { std::declval<T>() += 1; }, requires { std::declval<T>() /= 2; },
                           std::is_assignable_v<T, int>};
static_assert(kUses<Element> == std::array{true, true, true, true, true} && kUses<Element&> == std::array<bool, 5>{});
static_assert(!std::is_constructible_v<Argument, float> && !std::is_constructible_v<Argument, Buffer<float>>);
static_assert(std::is_constructible_v<Argument, float&> && std::is_constructible_v<Argument, Buffer<float>&>);

TEST_P(Builder, ComputesAsCppDoes) {
  const Definition mixed("mixed", [] {
    const Expr a = parameter<int>("a");
    const Expr b = parameter<int>("b");
    const Expr x = parameter<double>("x");
    result(vec({a / b, a % b, floor_div(a, b), mod(a, b), -a << 2, ~a ^ b, min(a, b), select(a < b, 1, 2)}));
    result(x * 0.1 + sqrt(x) / 2);
    result((a != b) & !(x >= 10));
    result(bit_cast<uint32_t>(cast<float>(b)));
  });
  const auto [integers, real, truth, bits] = mixed.on(device).call<Vec<int, 8>, double, bool, uint32_t>(-7, 2, 9.0);
  EXPECT_EQ(integers, (Vec<int, 8>{-7 / 2, -7 % 2, -4, 1, 28, ~-7 ^ 2, -7, 1}));
  EXPECT_DOUBLE_EQ(real, 9 * 0.1 + 1.5);
  EXPECT_TRUE(truth);
  EXPECT_EQ(bits, std::bit_cast<uint32_t>(2.0F));
}

TEST_P(Builder, HasVectorsAndMatrices) {
  using Vec3 = Vec<float, 3>;
  const Definition transform("transform", [] {
    const Expr m = parameter<Mat<float, 2, 3>>("m");
    const Array points = array_parameter<Vec3>("points");
    parallel_for(points.extent(0), [&](const Expr& i) {
      const Variable p(cross(points[i], vec({0, 0, 1.0})));
      p[i % 3] += norm(points[i]);
      points[i] = vec({matmul(m, p), dot(p, p)});
    });
    result(transpose(m));
    result(matmul(mat(1, 2, {1, m(1, 0)}), m));
  });
  const Buffer<Vec3> points = filled<Vec3>({{3, 4, 0}, {0, 0, 2}});
  const auto [flipped, row] =
      transform.on(device).call<Mat<float, 3, 2>, Mat<float, 1, 3>>(Mat<int, 2, 3>{{{1, 2, 3}, {4, 5, 6}}}, points);
  EXPECT_EQ(points.to_vector(), (std::vector<Vec3>{{3, 21, 90}, {4, 10, 4}}));
  EXPECT_EQ(flipped, (Mat<float, 3, 2>{{{1, 4}, {2, 5}, {3, 6}}}));
  EXPECT_EQ(row[0], (Vec3{17, 22, 27}));
}

TEST_P(Builder, BranchesAndLoops) {
  const Definition collatz("collatz", [] {
    const Array out = array_parameter<int>("out", 2);
    const Variable total(0);
    parallel_for(out.extent(0), {1, out.extent(1)}, [&](const Expr& i, const Expr& j) {
      const Variable n(i * 10 + j);
      const Variable steps(0);
      while_([&] { return n != 1; },
             [&] {
               if_(n % 2 == 0, [&] { n /= 2; }, [&] { n = 3 * n + 1; });
               steps += 1;
             });
      for_({20, 0, -3}, [&](const Expr& k) {
        if_(k == 17, [] { continue_(); });
        if_(k < j, [] { break_(); });
        steps -= k;
      });
      out(i, j) = steps;
      total += steps;
    });
    result(total);
  });
  std::vector<int> expected(50);
  for (int start = 0; start < 50; ++start) {
    if (start % 10 == 0) continue;
    for (int n = start; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++expected[start];
    for (int k = 20; k > 0 && k >= start % 10; k -= 3) expected[start] -= k == 17 ? 0 : k;
  }
  const Buffer<int> out(device, {5, 10});
  EXPECT_EQ(collatz.on(device).call<int>(out), std::reduce(expected.begin(), expected.end()));
  EXPECT_EQ(out.to_vector(), expected);
}

TEST_P(Builder, ReadsWhereTheSourceSays) {
  const Definition shuffle("shuffle", [] {
    const Array x = array_parameter<int>("x");
    const Expr old = x[0];
    x[0] = x[1];
    x[1] = old;
    const Variable a(x[2]);
    const Variable b(0);
    b = a;
    a *= 0.5;
    x[2] *= 1.5;
    result(vec({a, b, atomic(Update::Max, x[3], 9)}));
    result(compare_and_swap(x[4], 5, -5));
  });
  const Buffer<int> x = filled<int>({1, 2, 30, 4, 5});
  EXPECT_EQ((shuffle.on(device).call<Vec<int, 3>, int>(x)), std::tuple(Vec<int, 3>{15, 30, 4}, 5));
  EXPECT_EQ(x.to_vector(), (std::vector{2, 1, 45, 9, -5}));
}

TEST_P(Builder, FailuresAreExceptionsWithTheirLine) {
  const int line = __LINE__ + 4;
  const Definition checked("checked", [] {
    const Expr i = parameter<int>("i");
    const Array x = array_parameter<int>("x");
    assert_(i != 1, {"i is ", i, " {and} ", {i * 0.5, ".2f"}});
    result(10 / x[i]);
  });
  const Kernel kernel = checked.on(device);
  const Buffer<int> x = filled<int>({5, 1, 0});
  try {
    kernel(1, x);
    FAIL() << "nothing was thrown";
  } catch (const AssertionError& error) {
    EXPECT_EQ(error.what(),
              "\nFile \"" __FILE__ "\", line " + std::to_string(line) + ", in checked:\ni is 1 {and} 0.50");
    EXPECT_EQ(error.file(), __FILE__);
    EXPECT_EQ(error.line(), line);
  }
  EXPECT_TRUE(throws<BoundsError>(
      std::to_string(line + 1) + ", in checked:\nindex 3 is out of bounds for axis 0 of 'x'", [&] { kernel(3, x); }));
  EXPECT_TRUE(throws<ZeroDivisionError>("by zero", [&] { kernel(2, x); }));
  EXPECT_EQ(kernel.call<int>(0, x), 2);
}

TEST_P(Builder, PrintsAndWarnsToTheSink) {
  const Definition talk("talk", [] {
    const Array x = array_parameter<int>("x");
    parallel_for({1, x.extent(0)}, [&](const Expr& i) { x[i] = x[i - 1] + 1; });
    print({"last: ", x[3], ", ", vec({1, 2})});
  });
  talk.on(device)(Buffer<int>(device, {4}));
  EXPECT_EQ(printed, "last: 3, [1, 2]\n");
  EXPECT_TRUE(contains(warned, "builder_test.cpp:"));
}

TEST_P(Builder, BlocksShareMemoryOnGpus) {
  const Definition reverse("reverse", [] {
    const Array x = array_parameter<int>("x");
    parallel_for(x.extent(0), [&](const Expr& i) {
      block_dim(64);
      const Array tile = shared_array(type_of<int>, {64});
      tile[thread_index()] = i;
      barrier();
      x[i] = tile[63 - thread_index()];
    });
  });
  const Buffer<int> x(device, {128});
  if (GetParam() == Arch::Cpu) {
    EXPECT_TRUE(throws<CompileError>("need a GPU", [&] { reverse.on(device)(x); }));
    return;
  }
  reverse.on(device)(x);
  const std::vector<int> read = x.to_vector();
  for (int i = 0; i < 128; ++i) EXPECT_EQ(read[i], i ^ 63);
}

TEST_P(Builder, LanesExchangeValuesOnGpus) {
  if (GetParam() == Arch::Cpu) GTEST_SKIP() << "it has no subgroups";
  const Definition exchange("exchange", [] {
    const Array x = array_parameter<uint64_t>("x");
    parallel_for(x.extent(0), [&](const Expr& i) { x[i] = ballot(i < 3) + shuffle(i * 100, i ^ 1); });
  });
  const Buffer<uint64_t> x(device, {4});
  exchange.on(device)(x);
  EXPECT_EQ(x.to_vector(), (std::vector<uint64_t>{107, 7, 307, 207}));
}

TEST(BuilderMistakes, NameTheirLine) {
  const auto fails = [](std::string_view cause, const std::function<void()>& body, Where where = Where::current()) {
    EXPECT_TRUE(throws<CompileError>(std::to_string(where.line()) + ", in bad:\n" + std::string(cause),
                                     [&] { Definition("bad", body); }));
  };
  fails("'add' cannot combine", [] { vec({1, 2}) + vec({1, 2, 3}); });
  fails("an index must be an integer", [] { array_parameter<int>("x")[0.5]; });
  fails("'x' has rank 1", [] { array_parameter<int>("x")(0, 0); });
  fails("'x' has no axis 1", [] { array_parameter<Vec<int, 2>>("x").extent(1); });
  fails("each parameter needs a name of its own", [] { parameter<int>("n"), parameter<int>("n"); });
  fails("a value is a scalar of a known type", [] { parameter("n", {Type{99}}); });
  fails("a loop bound must be an integer", [] { for_(1.5, [](const Expr&) {}); });
  fails("a parallel loop must stand outside", [] { if_(true, [] { parallel_for(1, [](const Expr&) {}); }); });
  fails("a parallel loop cannot be left early", [] { parallel_for(9, [](const Expr&) { break_(); }); });
  fails("nothing can follow", [] { for_(9, [](const Expr& i) { break_(), i + 1; }); });
  fails("a result must stand outside", [] { for_(9, [](const Expr& i) { result(i); }); });
  std::optional<Expr> kept;
  fails("this value was computed in", [&] { for_(9, [&](const Expr& i) { kept.emplace(i); }), result(*kept); });
  fails("this value was computed in", [&] { result(*kept); });
  EXPECT_TRUE(throws<CompileError>("inside the body of a Definition", [] { parameter<int>("n"); }));
}

TEST(BuilderMistakes, CanBeCaughtInsideABody) {
  const Definition recovers("recovers", [] {
    EXPECT_THROW(for_(3, [](const Expr&) { if_(0.5, [] {}); }), CompileError);
    result(7);
  });
  EXPECT_EQ(recovers.on(Device()).call<int>(), 7);
}

TEST(BuilderOptions, SetTheTypesOfLiterals) {
  const Definition wide("wide", [] { result(0.1), result(1); }, {Type::F64, Type::I64});
  EXPECT_EQ((wide.on(Device()).call<double, int64_t>()), std::tuple(0.1, 1));
  EXPECT_THROW(Definition("odd", [] {}, {Type::I8}), ArgumentError);
}

}  // namespace
}  // namespace quadrants::test
