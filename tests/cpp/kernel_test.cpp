// Generated code: its results on the levels that this processor has, and its assembly on all of them.
#include "quadrants/api/kernel.h"

#include <fmt/format.h>

#include <map>
#include <numeric>
#include <sstream>

#include "oracle.h"
#include "quadrants/codegen/cpu/compile.h"
#include "quadrants/core/frontend/control_flow.h"
#include "quadrants/core/frontend/expressions.h"
#include "quadrants/core/frontend/memory.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/core/passes/pipeline.h"
#include "quadrants/runtime/cpu/cpu_device.h"
#include "quadrants/runtime/cpu/loaded_image.h"
#include "quadrants/runtime/errors.h"
#include "support.h"

namespace qd::test {
namespace {

using ir::Op;

// For each i: a branch, an inner loop of varying length, a gather from `table` and a scatter into `bins`.
constexpr std::string_view kMixed = R"(kernel "mixed" slots 9 frame 0
  array "keys" u8 argument slot 1 class 0 element 0 ( ? 1 )
  array "table" f32 argument slot 4 class 1 element 0 ( 256 4 )
  array "bins" i32 argument slot 5 class 2 element 0 ( 16 4 )
  array "out" i16 argument slot 6 class 3 element 0 ( ? 2 )
  parallel i32:0 i32:#2 { %i:i32 |
    %key:u8 = load @0 %i
    %k:i32 = cast %key
    %x:f32 = load @1 %k
    %low:i32 = and %k i32:15
    %c:u1 = lt %key u8:200
    %y:f32 = if %c {
      %sum:f32 = for i32:0 %low %x { %j:i32 %s:f32 |
        %next:f32 = add %s %x
        yield u1:1 %next
      }
      %old:i32 = atomic add @2 %low %k
      yield %sum
    } {
      %minus:f32 = neg %x
      yield %minus
    }
    %narrow:i16 = cast %y
    store @3 %i %narrow
  })";

// Sets out[i] = op(a[i], b[i]) for each op in turn, with one `out` for each.
ir::Function elementwise(Type type, std::span<const Op> ops) {
  std::string text = fmt::format("kernel ops slots {} frame 0 ", 7 + 3 * ops.size());
  for (size_t i = 0; i < 2 + ops.size(); ++i) {
    text += fmt::format("array a {} argument slot {} class {} element 0 ( ? {} ) ", name_of(type), 1 + 3 * i, i,
                        size_of(type));
  }
  text += fmt::format("parallel i32:0 i32:#2 {{ %i:i32 | %a:{0} = load @0 %i  %b:{0} = load @1 %i ", name_of(type));
  for (size_t i = 0; i < ops.size(); ++i) {
    text += fmt::format("%r:{} = {} %a {} %s:{} = cast %r  store @{} %i %s ", name_of(result_type(ops[i], type)),
                        info(ops[i]).name, info(ops[i]).arity == 2 ? "%b" : "", name_of(type), 2 + i);
  }
  return ir::parse(text + "}");
}

// A one-dimensional array argument.
struct Vector {
  template <class T>
  Vector(T* first, int64_t extent, int64_t step = 1)
      : data(reinterpret_cast<std::byte*>(first)), extent(extent), stride(step * sizeof(T)) {}
  template <class T>
  Vector(std::vector<T>& values) : Vector(values.data(), values.size()) {}

  std::byte* data;
  int64_t extent;
  int64_t stride;
};

std::string level_name(const testing::TestParamInfo<size_t>& level) {
  return std::string(kCpuLevels[level.param].name);
}

class Running : public testing::TestWithParam<size_t>, runtime::Host {
 protected:
  void SetUp() override {
    if (!runtime::host_supports(kCpuLevels[GetParam()])) GTEST_SKIP() << "this processor lacks the level";
  }
  void print(std::string_view text) override { ADD_FAILURE() << "printed " << text; }

  Kernel make(ir::Function function, int lanes = 0) {
    const Runtime::Options options{
        .threads = 2, .compile = {.target = std::string(kCpuLevels[GetParam()].name), .lanes = lanes, .verify = true}};
    return {std::make_shared<Runtime>(options), std::move(function), false};
  }

  // `scalars` take the first argument slots.
  std::vector<uint64_t> launch(Kernel& kernel, const std::vector<Vector>& arrays,
                               const std::vector<uint64_t>& scalars = {}) {
    std::vector<uint64_t> slots(kernel.signature().slots);
    std::ranges::copy(scalars, slots.begin() + abi::kFirstArgumentSlot);
    std::vector<ArrayView> views;
    views.reserve(arrays.size());
    for (const Vector& array : arrays) {
      views.push_back({.data = array.data, .extents = &array.extent, .strides = &array.stride, .writable = true});
    }
    std::vector<uint64_t> results(kernel.signature().results.size());
    kernel.launch(slots, views, results, *this);
    return results;
  }

  // Runs every op on every pair of `edges`, with one lane and with many. `is_right` judges each result.
  template <class T>
  void check_ops(Type type, const auto& edges, auto&& is_right) {
    const std::vector<Op> ops = ops_on(type);
    std::vector<std::vector<T>> data(2);
    for (const auto x : edges) {
      data[0].insert(data[0].end(), edges.size(), x);
      data[1].insert(data[1].end(), edges.begin(), edges.end());
    }
    for (const int lanes : {1, 0}) {
      data.resize(2);
      data.resize(2 + ops.size(), std::vector<T>(data[0].size(), 55));
      Kernel kernel = make(elementwise(type, ops), lanes);
      launch(kernel, {data.begin(), data.end()});
      std::string wrong;
      for (size_t op = 0; op < ops.size(); ++op) {
        for (size_t i = 0; i < data[0].size(); ++i) {
          if (is_right(ops[op], data[0][i], data[1][i], data[2 + op][i])) continue;
          wrong += fmt::format("{} {} {} gave {}\n", info(ops[op]).name, data[0][i], data[1][i], data[2 + op][i]);
        }
      }
      EXPECT_EQ(wrong, "") << name_of(type) << " with lanes = " << lanes;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(Level, Running, testing::Range<size_t>(0, kCpuLevels.size()), level_name);

TEST_P(Running, IntegerOpsMatchExactArithmetic) {
  for (const Type type : kIntegerTypes) {
    visit_storage(type, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        check_ops<T>(type, integer_edges(type), [&](Op op, Wide a, Wide b, T actual) {
          return actual == static_cast<T>(exact_integer(op, bits_of(type), a, b).value_or(actual));
        });
      }
    });
  }
}

TEST_P(Running, FloatOpsMatchTheStandardLibrary) {
  const auto is_right = [](Op op, auto a, auto b, auto actual) { return agrees(op, actual, exact_real(op, a, b)); };
  check_ops<float>(Type::F32, real_edges<float>(), is_right);
  check_ops<double>(Type::F64, real_edges<double>(), is_right);
}

TEST_P(Running, DivergentCodeMatchesAPlainLoopAtRaggedLengths) {
  std::vector<float> table(256);
  std::iota(table.begin(), table.end(), -100.0F);
  for (const int lanes : {0, 1, 4, 32}) {
    Kernel kernel = make(ir::parse(kMixed), lanes);
    for (const int count : {0, 1, 15, 33, 50001}) {
      // The spare elements show any store past the end.
      std::vector<uint8_t> keys(count + 32);
      std::vector<int16_t> out(count + 32, 12345);
      std::vector<int32_t> bins(16, 5);
      auto expected_out = out;
      auto expected_bins = bins;
      for (int i = 0; i < count; ++i) {
        const int key = keys[i] = (i * 89 + 7) % 256;
        expected_out[i] = (key - 100) * (key < 200 ? key % 16 + 1 : -1);
        if (key < 200) expected_bins[key % 16] += key;
      }
      launch(kernel, {{keys.data(), count}, table, bins, {out.data(), count}});
      EXPECT_EQ(out, expected_out) << lanes << " lanes, " << count << " elements";
      EXPECT_EQ(bins, expected_bins) << lanes << " lanes, " << count << " elements";
    }
  }
}

// total = 0;  for i in range(len(x)): y[i] = x[i] * scale;  total += y[i];  return total
ir::Function scale_and_sum() {
  using namespace frontend;
  Context c("scale_and_sum", {});
  ControlFlow flow(c);
  const Tensor scale = add_parameter(c, Type::I32, {}).value;
  const ir::ArrayId x = add_array_parameter(c, {.name = "x", .type = Type::I32, .axes = {ir::Axis{}}});
  const ir::ArrayId y = add_array_parameter(c, {.name = "y", .type = Type::I32, .axes = {ir::Axis{}}});
  const Tensor zero = c.literal(Number::of(Type::I64, 0));
  const Place total = declare(c, "total", zero, 0);
  const std::vector<Tensor> i = flow.begin_for(std::array{Range{zero, c.scalar(c.b.extent(x, 0))}}, true);
  const Tensor product = frontend::apply(c, operator_named("mul"), std::array{load(c, element(c, x, i)), scale});
  store(c, element(c, y, i), product);
  atomic(c, Combine::Add, total, product);
  flow.end();
  add_result(c, load(c, total));
  return c.b.finish();
}

TEST_P(Running, OneKernelServesPackedStridedAndOverlappingArrays) {
  constexpr int kCount = 37;
  struct View {
    int first;
    int step;
  };
  const std::pair<View, View> cases[] = {
      {{0, 1}, {100, 1}}, {{0, 2}, {199, -1}}, {{0, 1}, {0, 1}}, {{0, 1}, {1, 1}}, {{0, 1}, {100, 1}}};
  Kernel kernel = make(scale_and_sum());
  for (const auto& [x, y] : cases) {
    std::vector<uint32_t> memory(200);
    std::iota(memory.begin(), memory.end(), 1);
    auto expected = memory;
    uint32_t total = 0;
    for (int i = 0; i < kCount; ++i) total += expected[y.first + i * y.step] = expected[x.first + i * x.step] * 3;
    const auto results = launch(kernel, {{&memory[x.first], kCount, x.step}, {&memory[y.first], kCount, y.step}}, {3});
    EXPECT_EQ(memory, expected) << "y starts at " << y.first;
    EXPECT_EQ(results, std::vector<uint64_t>{total}) << "y starts at " << y.first;
  }
}

TEST_P(Running, AnIndexOutOfBoundsThrowsWritesNothingThereAndLeavesTheKernelUsable) {
  Kernel kernel = make(scale_and_sum());
  std::vector<int32_t> x(22, 1);
  std::vector<int32_t> y(22, -1);
  EXPECT_TRUE(throws<KernelFailure>("21", [&] { launch(kernel, {x, {y.data(), 21}}, {2}); }));
  EXPECT_EQ(y[21], -1);
  EXPECT_EQ(launch(kernel, {x, y}, {2}), std::vector<uint64_t>{44});
}

// Nothing here runs, so every level is covered on any processor.
class Assembly : public testing::TestWithParam<size_t> {
 protected:
  // Also loads the code, which fails if an import does not resolve.
  std::string compile(ir::Function function, bool fast_math = true) {
    ir::run_pipeline(function, {.verify = true});
    std::string assembly;
    const auto dump = [&](std::string_view stage, std::string_view text) {
      if (stage == "asm") assembly = text;
    };
    const Artifact artifact = codegen::compile_for_cpu(
        function, {.level = level, .common = {.fast_math = fast_math, .verify = true, .dump = dump}});
    EXPECT_EQ(artifact.target, level.name);
    EXPECT_NO_THROW(runtime::LoadedImage{artifact.image});
    return assembly;
  }

  bool has_packed(const std::string& assembly, std::string_view mnemonic) const {
    std::istringstream lines(assembly);
    for (std::string line; std::getline(lines, line);) {
      if (line.find(mnemonic) != line.npos && line.find(vector) != line.npos) return true;
    }
    return false;
  }

  const CpuLevel& level = kCpuLevels[GetParam()];
  const std::string vector = level.register_bits == 512 ? "%zmm" : level.register_bits == 256 ? "%ymm" : "%xmm";
};
INSTANTIATE_TEST_SUITE_P(Level, Assembly, testing::Range<size_t>(0, kCpuLevels.size()), level_name);

TEST_P(Assembly, DivergentCodeUsesTheLevelsRegistersAndNoOthers) {
  const std::string assembly = compile(ir::parse(kMixed));
  const auto has = [&](std::string_view part) { return assembly.find(part) != assembly.npos; };
  EXPECT_TRUE(has_packed(assembly, "addps")) << assembly;
  EXPECT_EQ(has_packed(assembly, "gather"), level.has_gather) << assembly;
  EXPECT_EQ(has("{%k"), level.has_mask_registers);
  EXPECT_EQ(has("%zmm"), level.register_bits == 512);
  EXPECT_EQ(has("\tv"), level.register_bits > 128);  // any AVX instruction
}

TEST_P(Assembly, EveryOpOfEveryTypeIsPackedAndLoads) {
  for (const Type type : kIntegerTypes) {
    // Narrow types fill only part of a register.
    const std::string assembly = compile(elementwise(type, ops_on(type)));
    EXPECT_TRUE(bits_of(type) < 32 ? contains(assembly, "padd") : has_packed(assembly, "padd")) << name_of(type);
  }
  for (const bool fast_math : {false, true}) {
    EXPECT_TRUE(has_packed(compile(elementwise(Type::F32, ops_on(Type::F32)), fast_math), "mulps"));
    EXPECT_TRUE(has_packed(compile(elementwise(Type::F64, ops_on(Type::F64)), fast_math), "mulpd"));
  }
}

// For each call of a SLEEF function, the name under which vector register 0 was last written.
std::vector<std::string> first_arguments(const std::string& assembly) {
  std::vector<std::string> found;
  std::string written;
  std::map<std::string, bool> holds_sleef;     // a call in a loop goes through a register
  std::map<std::string, std::string> at_jump;  // a rare call lies out of line, far from what sets its argument
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    // The destination comes last, before any mask or comment.
    line = line.substr(0, line.find_first_of("{#"));
    line.erase(line.find_last_not_of(" \t") + 1);
    const std::string last = line.substr(line.find_last_of(" \t*") + 1);
    const bool names_sleef = line.find("Sleef_") != line.npos;
    if (line.starts_with("\tcall")) {
      if (names_sleef || holds_sleef[last]) found.push_back(written);
    } else if (line.starts_with("\tj")) {
      at_jump.try_emplace(last + ":", written);
    } else if (at_jump.contains(line)) {
      written = at_jump[line];
    } else if (line.find("@GOTPCREL") != line.npos) {
      holds_sleef[last] = names_sleef;
    } else if (last.ends_with("mm0")) {
      written = last;
    }
  }
  return found;
}

// LLVM's default for AVX-512 is to pass a vector in two ymm registers, which the math library does not expect.
TEST_P(Assembly, MathCallsTakeOneWholeRegister) {
  for (const Type type : {Type::F32, Type::F64}) {
    for (const Op op : kMathOps) {
      const std::string assembly = compile(elementwise(type, std::array{op}));
      if (level.has_fma && (op == Op::Exp || op == Op::Log || op == Op::Log2 || op == Op::Tanh)) {
        EXPECT_FALSE(contains(assembly, "Sleef_"));
        EXPECT_TRUE(has_packed(assembly, type == Type::F32 ? "213ps" : "213pd")) << assembly;
        continue;
      }
      const int lanes = level.register_bits / bits_of(type);
      EXPECT_TRUE(contains(assembly, fmt::format("_{}{}{}_u", info(op).name, type == Type::F32 ? 'f' : 'd', lanes)));
      EXPECT_TRUE(contains(assembly, level.sleef_suffix));
      const std::vector<std::string> arguments = first_arguments(assembly);
      ASSERT_EQ(arguments, std::vector(std::max<size_t>(arguments.size(), 1), vector + "0")) << assembly;
    }
  }
}

}  // namespace
}  // namespace qd::test
