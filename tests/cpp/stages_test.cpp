// Loops on the device, sections, checkpoints and events, from C++.
#include "embed_support.h"

namespace quadrants::test {
namespace {

using namespace lang;

QD_ON_EACH_ARCH(Stages);

TEST_P(Stages, ALoopRepeatsItsSections) {
  const Definition doubling("doubling", [] {
    const Array x = array_parameter<int>("x");
    const Array y = array_parameter<int>("y");
    const Variable rounds(0);
    do_while(
        [&] {
          parallel_sections({[&] { parallel_for(x.extent(0), [&](const Expr& i) { x[i] *= 2; }); },
                             [&] { parallel_for(y.extent(0), [&](const Expr& i) { y[i] += i; }); }});
          rounds += 1;
        },
        [&] { return x[0] < 100; });
    result(rounds);
  });
  const Module module = Module::from_bytes(device, compile_module({doubling}, {device.target()}));
  for (const Kernel& kernel : {doubling.on(device), module.kernel("doubling")}) {
    const Buffer<int> x = filled<int>({3, 1});
    const Buffer<int> y(device, {3});
    EXPECT_EQ(kernel.call<int>(x, y), 6);
    const Stream stream(device);
    stream.launch(kernel, x, y);
    stream.synchronize();
    EXPECT_EQ(x.to_vector(), (std::vector{384, 128}));
    EXPECT_EQ(y.to_vector(), (std::vector{0, 7, 14}));
  }
}

TEST_P(Stages, ALaunchYieldsAndResumes) {
  const Definition steps("steps", [] {
    const Array x = array_parameter<int>("x");
    resumable();
    parallel_for(1, [&](const Expr& i) { x[i] += 1; });
    checkpoint(7, [&] { x[1] += 1; }, [&] { return x[1] < 2; });
    x[2] += 1;
  });
  const Kernel kernel = steps.on(device);
  const Buffer<int> x(device, {3});
  EXPECT_EQ(kernel.call<int64_t>(x, kNoCheckpoint), 7);
  EXPECT_EQ(x.to_vector(), (std::vector{1, 1, 0}));
  EXPECT_EQ(kernel.call<int64_t>(x, 7), kNoCheckpoint);
  EXPECT_EQ(x.to_vector(), (std::vector{1, 2, 1}));
  EXPECT_TRUE(throws<AssertionError>("no checkpoint 8", [&] { kernel(x, 8); }));
}

TEST_P(Stages, StreamsWaitForEachOthersEventsAndShareTheirFailures) {
  const Definition append("append", [] {
    const Array x = array_parameter<int>("x");
    const Expr digit = parameter<int>("digit");
    assert_(digit < 10, {"no digit"});
    x[0] = x[0] * 10 + digit;
  });
  const Kernel kernel = append.on(device);
  const Buffer<int> x(device, {1});
  const std::array streams{Stream(device), Stream(device)};
  for (int digit = 1; digit <= 6; ++digit) {
    streams[digit % 2].wait_for(streams[1 - digit % 2].record());
    streams[digit % 2].launch(kernel, x, digit);
  }
  streams[0].record().synchronize();
  EXPECT_EQ(x.to_vector()[0], 123456);

  streams[0].launch(kernel, x, 10);
  streams[1].wait_for(streams[0].record());
  streams[1].launch(kernel, x, 7);
  for (const Stream& stream : {std::cref(streams[1]), std::cref(streams[0])})
    EXPECT_TRUE(throws<AssertionError>("no digit", [&] { stream.synchronize(); }));
  EXPECT_EQ(x.to_vector()[0], 123456);
}

TEST(StageMistakes, AreRefused) {
  const auto refused = [](std::string_view message, const Body& body) {
    return throws<CompileError>(message, [&] { Definition("wrong", body).on(Device())(kNoCheckpoint); });
  };
  const auto never = [] { return cast<int>(0); };
  EXPECT_TRUE(
      refused("inside a run-time branch or loop", [&] { for_(2, [&](const Expr&) { do_while([] {}, never); }); }));
  EXPECT_TRUE(refused("can be resumed", [&] { checkpoint(1, [] {}, never); }));
  EXPECT_TRUE(refused("cannot return a value", [] {
    resumable();
    result(1);
  }));
}

}  // namespace
}  // namespace quadrants::test
