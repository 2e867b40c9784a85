// Devices, buffers, launches, streams and modules, through the public API.
#include <fstream>
#include <numeric>
#include <thread>

#include "embed_support.h"

namespace quadrants::test {
namespace {

using namespace lang;
using Floats = std::vector<float>;

QD_ON_EACH_ARCH(Embedding);

Definition guarded_increment() {
  return {"increment", [] {
            const Array x = array_parameter<int>("x");
            const Expr limit = parameter<uint8_t>("limit");
            parallel_for(x.extent(0), [&](const Expr& i) {
              assert_(x[i] < limit, {"reached ", x[i]});
              x[i] += 1;
            });
          }};
}

TEST_P(Embedding, BuffersStartAsZerosAndCopyBothWays) {
  const Buffer<Vec<int16_t, 2>> buffer(device, {2, 1});
  EXPECT_EQ(buffer.on_host(), GetParam() == Arch::Cpu);
  EXPECT_EQ(buffer.to_vector(), (std::vector<Vec<int16_t, 2>>(2)));
  buffer.write(std::vector<Vec<int16_t, 2>>{{1, 2}, {3, 4}});
  const auto column = Buffer<int16_t>::wrap_device(device, reinterpret_cast<int16_t*>(buffer.data()) + 3, {2}, {-4});
  EXPECT_EQ(column.to_vector(), (std::vector<int16_t>{4, 2}));
  column.write(std::vector<int16_t>{8, 9});
  EXPECT_EQ(buffer.to_vector(), (std::vector<Vec<int16_t, 2>>{{1, 9}, {3, 8}}));
  EXPECT_TRUE(Buffer<float>(device, {3, 0}).to_vector().empty());
  EXPECT_TRUE(throws<ArgumentError>("holds 4 bytes, not 6", [&] { column.write(std::vector<int16_t>(3)); }));
  EXPECT_TRUE(throws<ArgumentError>("i16[2], not f32", [&] { Buffer<float>{buffer}; }));
}

TEST(Buffers, RefuseWhatCannotBe) {
  const Device cpu;
  float value = 0;
  EXPECT_TRUE(throws<ArgumentError>("shape (-1)", [&] { Buffer<float>(cpu, {-1}); }));
  EXPECT_TRUE(throws<ArgumentError>("shape", [&] { Buffer<float>(cpu, Shape(3, INT32_MAX)); }));
  EXPECT_TRUE(throws<ArgumentError>("in bytes", [&] { Buffer<float>::wrap_host(&value, {1}, {1}); }));
  EXPECT_TRUE(throws<ArgumentError>("2 strides", [&] { Buffer<float>::wrap_host(&value, {1}, {4, 4}); }));
  EXPECT_TRUE(throws<ArgumentError>("null", [&] { Buffer<float>::wrap_host(static_cast<float*>(nullptr), {1}); }));
  EXPECT_TRUE(throws<DeviceError>("must be avx512, avx2 or sse", [] { Device({.cpu_target = "z80"}); }));
  Simulators::get();
  EXPECT_TRUE(throws<DeviceError>("there is no GPU 99", [] { Device({.arch = Arch::Cuda, .index = 99}); }));
}

TEST_P(Embedding, KernelsWorkOnTheCallersMemory) {
  const Floats x{1, 2, 3};
  Floats y{10, -1, 20, -1, 30};
  const Kernel kernel = saxpy().on(device);
  kernel(2, Buffer<float>::wrap_host(x.data(), {3}), Buffer<float>::wrap_host(y.data(), {3}, {8}));
  EXPECT_EQ(y, (Floats{12, -1, 24, -1, 36}));
  EXPECT_TRUE(throws<ArgumentError>("'y', but that array is read-only",
                                    [&] { kernel(2, filled(x), Buffer<float>::wrap_host(x.data(), {3})); }));
}

TEST_P(Embedding, RepeatedLaunchesSeeEachNewBufferAndValue) {
  const Kernel kernel = saxpy().on(device);
  const Buffer<float> ones = filled(Floats(3, 1));
  for (int round = 0; round < 150; ++round) {
    const Buffer<float> y(device, {3 + round % 2});
    for (const int factor : {1, 2, round}) kernel(factor, ones, y);
    ASSERT_EQ(y.to_vector()[2], 3 + round);
    EXPECT_THROW(kernel(ones, ones, y), ArgumentError);
  }
}

TEST_P(Embedding, ArgumentsAreChecked) {
  const Kernel kernel = guarded_increment().on(device);
  const Buffer<int> x(device, {2});
  const auto refuses = [&](std::string_view cause, const auto&... arguments) {
    EXPECT_TRUE(throws<ArgumentError>(cause, [&] { kernel(arguments...); }));
  };
  refuses("increment(x, limit) takes 2 arguments, not 1", x);
  refuses("'limit' of increment is of type u8, and cannot hold 256", x, 256);
  refuses("cannot hold -1", x, -1);
  refuses("cannot hold the float 1", x, 1.0);
  refuses("needs u8, not i32[2]", x, Vec<int, 2>{});
  refuses("needs u8, not a buffer", x, x);
  refuses("needs a buffer of i32 with rank 1, not i32", 1, 1);
  refuses("not a buffer of u32 with rank 1", Buffer<uint32_t>(device, {2}), 1);
  refuses("not a buffer of i32 with rank 2", Buffer<int>(device, {2, 2}), 1);
  refuses("on another device", Buffer<int>(Device({GetParam() == Arch::Cuda ? Arch::Amdgpu : Arch::Cuda}), {2}), 1);
  EXPECT_TRUE(throws<ArgumentError>("returns (), not (f32)", [&] { kernel.call<float>(x, 1); }));
  EXPECT_EQ(x.to_vector(), (std::vector{0, 0}));
}

TEST_P(Embedding, AnAssertionFromAModuleIsThrownAndTheDeviceGoesOn) {
  const Module module = Module::from_bytes(device, compile_module({guarded_increment()}, {device.target()}));
  const Kernel kernel = module.kernel("increment");
  const Buffer<int> x = filled<int>({7});
  EXPECT_TRUE(throws<AssertionError>("in increment:\nreached 7", [&] { kernel(x, 7), device.synchronize(); }));
  kernel(x, 8);
  EXPECT_EQ(x.to_vector()[0], 8);
}

TEST_P(Embedding, TwoRuntimesAreIndependent) {
  const Definition draw("draw", [] { result(lang::random(Type::U64)); });
  const Kernel first = draw.on(open({.random_seed = 1}));
  const auto drawn = first.call<uint64_t>();
  EXPECT_NE(first.call<uint64_t>(), drawn);
  EXPECT_EQ(draw.on(open({.random_seed = 1})).call<uint64_t>(), drawn);
  EXPECT_NE(draw.on(open({.random_seed = 2})).call<uint64_t>(), drawn);

  const Device other = open();
  const Buffer<int> x = filled<int>({3});
  EXPECT_THROW((guarded_increment().on(other)(Buffer<int>(other, {1}), 0), x.to_vector(), other.synchronize()),
               AssertionError);
  guarded_increment().on(other)(x, 9);
  EXPECT_EQ(x.to_vector()[0], 4);
}

TEST_P(Embedding, ThreadsShareAKernel) {
  const Kernel compiled = saxpy().on(device);
  const Kernel loaded = Module::from_bytes(device, compile_module({saxpy()}, {device.target()})).kernel("saxpy");
  const int64_t size = GetParam() == Arch::Cpu ? 300'000 : 100;
  const Buffer<float> ones = filled(Floats(size, 1));
  std::vector<std::jthread> threads;
  for (const int number : {1, 2, 3, 4}) {
    threads.emplace_back([&, number] {
      const Buffer<float> y(device, {size});
      for (int round = 0; round < 10; ++round) (round % 2 ? compiled : loaded)(number, ones, y);
      EXPECT_EQ(y.to_vector(), Floats(size, 10.0F * number));
    });
  }
}

TEST_P(Embedding, StreamsKeepOrderAndOwnTheirFailures) {
  const Kernel kernel = guarded_increment().on(device);
  const Buffer<int> a(device, {40});
  const Buffer<int> b(device, {40});
  const Stream good(device);
  const Stream bad(device);
  kernel(a, 1);
  for (int round = 1; round < 20; ++round) {
    good.launch(kernel, a, round + 1);
    good.launch(kernel, Buffer<int>(device, {40}), 1);
    bad.launch(kernel, b, round == 4 ? 0 : 99);
  }
  EXPECT_TRUE(throws<AssertionError>("reached 3", [&] { bad.synchronize(); }));
  good.synchronize();
  EXPECT_EQ(a.to_vector(), std::vector(40, 20));
  bad.launch(kernel, b, 99);
  bad.synchronize();
  EXPECT_EQ(b.to_vector(), std::vector(40, 4));

  EXPECT_TRUE(throws<ArgumentError>("cannot hold", [&] { good.launch(kernel, a, -1); }));
  EXPECT_TRUE(throws<ArgumentError>("different devices", [&] { Stream(open()).launch(kernel, a, 1); }));
  Stream(device).launch(kernel, a, 0);
  EXPECT_TRUE(contains(warned, "reached 20"));
}

TEST_P(Embedding, WorkIsOrderedWithTheCallersStream) {
  if (GetParam() == Arch::Cpu) GTEST_SKIP() << "the CPU has no driver";
  const Buffer<int> x(device, {1});
  device.synchronize();
  void* stream = nullptr;
  ASSERT_EQ(
      simulators.find<int(void**, unsigned)>(GetParam(), "cuStreamCreate", "hipStreamCreateWithFlags")(&stream, 1), 0);
  const Kernel kernel = guarded_increment().on(open({.current_stream = [&] { return stream; }}));
  const auto set_bytes =
      simulators.find<int(void*, int, size_t, void*)>(GetParam(), "cuMemsetD8Async", "hipMemsetD8Async");
  ASSERT_EQ(set_bytes(x.data(), 5, 1, stream), 0);
  kernel(x, 9);
  EXPECT_EQ(x.to_vector()[0], 6);
}

TEST_P(Embedding, AModuleIsRightForAnyLayout) {
  const Definition shift("shift", [] {
    const Array from = array_parameter<float>("from");
    const Array to = array_parameter<float>("to");
    const Variable total(0.0);
    parallel_for(from.extent(0), [&](const Expr& i) {
      to[i] = from[i] + 1;
      total += from[i];
    });
    result(total);
  });
  const Kernel kernel = Module::from_bytes(device, compile_module({shift}, {device.target()})).kernel("shift");
  constexpr int64_t kCount = 70;
  // Where each array starts, and its step.
  for (const auto& [from, from_step, to, to_step] : std::vector<std::array<int64_t, 4>>{{0, 1, 100, 1},
                                                                                        {1, 1, 101, 1},
                                                                                        {0, 2, 1, 2},
                                                                                        {199, -1, 0, 1},
                                                                                        {4, 1, 4, 1},
                                                                                        {4, 2, 4, 2},
                                                                                        {0, 1, 1, 1},
                                                                                        {0, 1, 150, 0}}) {
    Floats expected(200);
    std::iota(expected.begin(), expected.end(), 0);
    const Buffer<float> all = filled(expected);
    float total = 0;
    for (int64_t i = 0; i < kCount; ++i) {
      expected[to + i * to_step] = expected[from + i * from_step] + 1;
      total += expected[from + i * from_step];
    }
    EXPECT_EQ(kernel.call<float>(Buffer<float>::wrap_device(device, all.data() + from, {kCount}, {4 * from_step}),
                                 Buffer<float>::wrap_device(device, all.data() + to, {kCount}, {4 * to_step})),
              total);
    EXPECT_EQ(all.to_vector(), expected) << from << " " << from_step << " " << to << " " << to_step;
  }
}

TEST(Modules, PickTheBestTargetOrSayWhyNot) {
  const std::filesystem::path path = Simulators::get().folder + "/données.qdm";
  save_module(path, {saxpy()}, {"sse", "avx2", "sm_75", "sm_120"});
  const auto chosen = [&](const DeviceOptions& options) {
    return Module::load(Device(options), path).target_of("saxpy");
  };
  EXPECT_EQ(chosen({}), Device().target() == "sse" ? "sse" : "avx2");
  EXPECT_EQ(chosen({.cpu_target = "sse"}), "sse");
  EXPECT_EQ(chosen({Arch::Cuda}), "sm_75");
  EXPECT_TRUE(throws<ModuleError>("is compiled for sse, avx2, sm_75, sm_120", [&] { chosen({Arch::Amdgpu}); }));
  EXPECT_TRUE(throws<ArgumentError>("no kernel 'y'; it has saxpy", [&] { Module::load(Device(), path).kernel("y"); }));

  std::fstream(path, std::ios::in | std::ios::out).seekp(100) << "damage";
  EXPECT_TRUE(throws<ModuleError>("données.qdm' is damaged", [&] { chosen({}); }));
  std::filesystem::resize_file(path, 200);
  EXPECT_TRUE(throws<ModuleError>("is truncated: it has 200 of", [&] { chosen({}); }));
  std::filesystem::remove(path);
  EXPECT_TRUE(throws<ModuleError>("No such file", [&] { chosen({}); }));
  EXPECT_TRUE(throws<ModuleError>("cannot write", [&] { save_module(path / "below", {}); }));
  EXPECT_TRUE(throws<ArgumentError>("no target 'z80'", [&] { compile_module({}, {"z80"}); }));
  EXPECT_TRUE(throws<ArgumentError>("named 'saxpy'", [&] { compile_module({saxpy(), saxpy()}, {"sse"}); }));
}

}  // namespace
}  // namespace quadrants::test
