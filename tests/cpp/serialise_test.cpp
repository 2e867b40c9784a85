#include "quadrants/core/artifact/serialise.h"

#include <functional>

#include "quadrants/core/artifact/gpu_abi.h"
#include "support.h"

namespace qd::test {
namespace {

using namespace std::string_literals;
using ir::Op;

struct Old {
  int32_t number = 0;
};
struct New {
  int32_t number = 0;
  std::string text = "default";
};
void members(auto& archive, Old& record) { archive(record.number); }
void members(auto& archive, New& record) { archive(record.number, record.text); }

Artifact example() {
  Artifact artifact{.name = "é\0k"s, .target = "sm_80", .image = {{1, 2, 3, 4, 5, 6, 7, 8, 9}, {{"sinf", 1}}}};
  artifact.launch.children = {{LaunchNode::Kind::Task, 0}};
  artifact.gpu_tasks = {{"task", {1, 2}, 128, 64, {{{Op::Extent, Type::I32, 0, 0, 2}, {Op::Cast, Type::F64}}}, 9, 3}};
  artifact.signature = {5, {{4, Type::BF16}}, {{"x", Type::F32, 1, 1, 0, false, false, true, true}}, {Type::I64}};
  artifact.layouts = {{.short_row = 3, .small = false, .shifted = true}};
  artifact.frame_bytes = 16;
  artifact.results = {{Type::I64, 8}};
  artifact.sites = {{SiteKind::Bounds, {"index {}", {Type::I32}, INT64_MIN}, 2}};
  artifact.locations = {{}, {"a.py", 3, "outer", "f()"}, {"a.py", 7, "f", "x[i]", 1}};
  artifact.may_run_long = true;
  return artifact;
}

TEST(Archive, EncodesAsDocumented) {
  EXPECT_EQ(encode(300U, -2, "ab"s, Type::F32, std::vector{true, false}, Old{1}), "\xAC\2\3\2ab\3f32\2\1\0\1\2"s);
}

TEST(Archive, ReadsRecordsFromBeforeAMemberWasAdded) {
  std::vector<New> read;
  decode(encode(std::vector<Old>{{-5}, {6}}), read);
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(read[0].number, -5);
  EXPECT_EQ(read[1].text, "default");
}

TEST(Archive, RefusesWhatDoesNotFit) {
  const auto refuses = [](auto value, const std::string& bytes, std::string_view cause) {
    return throws<FormatError>(cause, [&] { decode(bytes, value); });
  };
  EXPECT_TRUE(refuses(Old{}, encode(New{}), "longer than its members"));
  EXPECT_TRUE(refuses(uint8_t{}, encode(256U), "out of range"));
  EXPECT_TRUE(refuses(int32_t{}, encode(INT64_MIN), "out of range"));
  EXPECT_TRUE(refuses(SiteKind{}, encode(99U), "out of range"));
  EXPECT_TRUE(refuses(uint64_t{}, std::string(10, '\xFF'), "more than 64 bits"));
  EXPECT_TRUE(refuses(Type{}, encode("f33"s), "type is unknown"));
  EXPECT_TRUE(refuses(std::vector<Old>{}, encode(UINT64_MAX), "past the end"));
  LaunchNode deep;
  for (int i = 0; i < 200; ++i) deep = {.children = {deep}};
  EXPECT_TRUE(refuses(LaunchNode{}, encode(deep), "nested too deeply"));
}

TEST(Envelope, GivesTheCauseOfEachRefusal) {
  constexpr Envelope kKind{"a sample", "SAMPLE\r\n", 3, 2};
  const std::string sealed = kKind.seal("123456789");
  EXPECT_EQ(kKind.open(sealed), "123456789");
  EXPECT_EQ(sealed.substr(12, 4), "\x26\x39\xF4\xCB") << "the check value of CRC-32";
  const auto refuses = [&](const std::string& bytes, std::string_view cause) {
    return throws<FormatError>(cause, [&] { kKind.open(bytes); });
  };
  for (size_t size = 0; size < sealed.size(); ++size) EXPECT_TRUE(refuses(sealed.substr(0, size), "is truncated"));
  EXPECT_TRUE(refuses("text", "is not a sample"));
  EXPECT_TRUE(refuses(sealed + "0", "goes on after"));
  EXPECT_TRUE(refuses(sealed.substr(0, sealed.size() - 1) + "0", "checksum"));
  EXPECT_TRUE(refuses(Envelope{"", kKind.magic, 4}.seal(""), "needs a newer Quadrants"));
  EXPECT_TRUE(refuses(Envelope{"", kKind.magic, 1}.seal(""), "the oldest"));
}

TEST(StoredArtifact, ComesBackWhole) {
  const Artifact original = example();
  const Artifact read = artifact_from_bytes(to_bytes(original));
  EXPECT_EQ(to_bytes(read), to_bytes(original));
  EXPECT_EQ(read.name, original.name);
  EXPECT_EQ(read.image.bytes, original.image.bytes);
  EXPECT_EQ(read.layouts, original.layouts);
  EXPECT_EQ(read.sites[0].message.origin, INT64_MIN);
  EXPECT_EQ(describe_location(read.locations, 2), describe_location(original.locations, 2));
  EXPECT_EQ(read.gpu_tasks[0].iterations.evaluate(std::array<uint64_t, 3>{0, 0, 42}).as_real(), 42);
  EXPECT_TRUE(read.may_run_long);
}

TEST(StoredArtifact, IsRefusedIfTheRuntimeCouldNotFollowIt) {
  const std::vector<std::pair<std::string_view, std::function<void(Artifact&)>>> faults{
      {"target is unknown", [](Artifact& a) { a.target = "z80"; }},
      {"import is outside", [](Artifact& a) { a.image.imports[0].offset = 2; }},
      {"flag is outside", [](Artifact& a) { a.launch = {.kind = LaunchNode::Kind::Repeat, .flag = {.offset = 4096}}; }},
      {"flag is outside", [](Artifact& a) { a.launch = {.kind = LaunchNode::Kind::When, .flag = {.slot = 99}}; }},
      {"task is outside", [](Artifact& a) { a.launch.children[0].entry = 1; }},
      {"slot is out of range", [](Artifact& a) { a.signature.arrays[0].rank = 2; }},
      {"slot is out of range", [](Artifact& a) { a.gpu_tasks[0].slots = {99}; }},
      {"has no layout", [](Artifact& a) { a.layouts.clear(); }},
      {"outside the frame", [](Artifact& a) { a.frame_bytes = 15; }},
      {"before its caller", [](Artifact& a) { a.locations[1].caller = 2; }},
      {"location is missing", [](Artifact& a) { a.sites[0].location = 3; }},
      {"cannot be evaluated", [](Artifact& a) { a.gpu_tasks[0].iterations.steps[1].op = Op::Sqrt; }},
  };
  for (const auto& [cause, spoil] : faults) {
    Artifact artifact = example();
    spoil(artifact);
    EXPECT_TRUE(throws<FormatError>(cause, [&] { artifact_from_bytes(to_bytes(artifact)); }));
  }
}

// The simulators cannot run a stored module's GPU code, so nothing else would show that a change has broken it.
TEST(StoredGpuCode, FindsTheLayoutsOfVersionOne) {
  using abi::FailureRecord;
  using abi::GpuControl;
  using enum abi::GpuSlot;
  using Numbers = std::vector<size_t>;
  Numbers slots;
  for (const auto slot : {Control, Frame, Module, Arguments, Printed, Blocks})
    slots.push_back(static_cast<size_t>(slot));
  EXPECT_EQ(slots, (Numbers{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ((Numbers{offsetof(FailureRecord, ready), offsetof(FailureRecord, site), offsetof(FailureRecord, module),
                     offsetof(FailureRecord, words)}),
            (Numbers{0, 4, 8, 16}));
  EXPECT_EQ((Numbers{offsetof(GpuControl, stop), offsetof(GpuControl, claimed), offsetof(GpuControl, blocks_done),
                     offsetof(GpuControl, record)}),
            (Numbers{0, 4, 8, 16}));
  EXPECT_EQ((Numbers{abi::kMaxFailureWords, abi::kPrintedWords, abi::kMaxReducingBlocks}),
            (Numbers{4096, 4 << 20, 2048}));
}

}  // namespace
}  // namespace qd::test
