// Each pass and analysis, on a few lines of IR text.
#include "quadrants/core/passes/passes.h"

#include <fmt/format.h>

#include <algorithm>

#include "quadrants/core/analysis/accumulators.h"
#include "quadrants/core/analysis/dependence.h"
#include "quadrants/core/analysis/lane_shapes.h"
#include "quadrants/core/ir/text.h"
#include "quadrants/core/ir/verifier.h"
#include "support.h"

namespace qd::test {
namespace {

using namespace ir;
using std::string;

// Slots from 14 on are scalars. #2 is the extent of @0, and #5 that of @1.
constexpr const char* kDeclarations = R"(kernel "k" slots 17 frame 0
  array "x" i32 argument slot 1 class 0 element 0 ( ? 4 )
  array "y" i32 argument slot 4 class 1 element 0 ( ? 4 )
  array "x_again" i32 argument slot 7 class 0 element 0 ( ? 4 )
  array "overlapping" i32 argument slot 10 class 3 element 0 shifted ( ? ? )
  array "scalar" i32 local slot 0 class 4 element 0 ( )
  array "small" i32 local slot 0 class 5 element 0 ( 2 4 )
  array "large" i32 local slot 0 class 6 element 0 ( 64 4 )
  array "grid" i32 argument slot 13 class 7 element 0 ( 100 12 3 4 )
  site bounds "{} {}" ( i32 i32 )
)";

using Pass = void (*)(Function&);

Function parsed(const string& body) { return parse(kDeclarations + body); }
string each_i(const string& body) { return "parallel i32:0 i32:#2 { %i:i32 | " + body + " } "; }
string task(const string& body) { return "task { " + body + " } "; }

Function after(Pass pass, const string& body) {
  Function function = parsed(body);
  pass(function);
  verify(function);
  return function;
}

string code_of(const Function& function) {
  const string text = to_text(function);
  return text.substr(text.find('\n', text.find("\nsite ") + 1));
}

Values nodes_of(const Function& function, Op op) {
  Values found;
  function.walk(function.body, [&](Value value) {
    if (function[value].op == op) found.push_back(value);
  });
  return found;
}

void expect_rewrite(Pass pass, const string& from, const string& to) {
  EXPECT_EQ(code_of(after(pass, from)), code_of(parsed(to))) << from;
}
void expect_unchanged(Pass pass, const string& body) { expect_rewrite(pass, body, body); }

TEST(LowerRandom, DrawsDependOnTheKeyAndTheIteration) {
  const Function f = after(lower_random, each_i("%r:u32 = random  %v:i32 = cast %r  store @0 i32:0 %v"));
  EXPECT_TRUE(nodes_of(f, Op::Random).empty());
  Function lowered = f;
  promote_locals(lowered);
  remove_dead_code(lowered);
  const Value loop = nodes_of(lowered, Op::Parallel).at(0);
  EXPECT_TRUE(contains(code_of(lowered), "u64:$0"));
  EXPECT_TRUE(LaneShapes(lowered, loop)[lowered.stored_value(nodes_of(lowered, Op::Store).at(0))].is_varying());
  expect_unchanged(lower_random, each_i("store @0 %i %i"));
}

TEST(ResolveSharedLocals, RunningMaximumBecomesAtomic) {
  const string body = "declare @4 " + each_i("%old:i32 = load @4  %new:i32 = max %old %i  store @4 %new");
  const Function f = after(resolve_shared_locals, body);
  EXPECT_EQ(f[nodes_of(f, Op::Atomic).at(0)].combine, Combine::Max);
  EXPECT_TRUE(nodes_of(f, Op::Load).empty() && nodes_of(f, Op::Store).empty() && f.warnings.empty());
  EXPECT_EQ(f.arrays[4].space, Space::Frame);
}

TEST(ResolveSharedLocals, AnyOtherReadAndWriteRunsSeriallyWithAWarning) {
  for (const string update : {"%new:i32 = sub %i %old", "%new:i32 = max %old %i  store @0 %i %new"}) {
    const string body = "%old:i32 = load @4 " + update + " store @4 %new";
    expect_rewrite(resolve_shared_locals, "declare @4 " + each_i(body),
                   "declare @4  for i32:0 i32:#2 { %i:i32 | " + body + " yield u1:1 }");
    EXPECT_TRUE(contains(after(resolve_shared_locals, "declare @4 " + each_i(body)).warnings.at(0).message, "scalar"));
  }
}

TEST(ResolveSharedLocals, LeavesReadOnlyAndPrivateLocals) {
  expect_unchanged(resolve_shared_locals, "declare @4 " + each_i("%v:i32 = load @4  store @0 %i %v"));
  expect_unchanged(resolve_shared_locals, each_i("declare @4  %v:i32 = load @4  store @4 %v"));
}

TEST(NestShortAxes, NestsOnlyShortTrailingAxes) {
  const auto grid = [](const string& bounds) {
    return "parallel " + bounds + " { %i:i32 %j:i32 | store @7 %i %j %j }";
  };
  expect_rewrite(nest_short_axes, grid("i32:0 i32:#2 i32:0 i32:3"),
                 each_i("for i32:0 i32:3 { %j:i32 | store @7 %i %j %j  yield u1:1 }"));
  expect_unchanged(nest_short_axes, grid("i32:0 i32:3 i32:0 i32:#2"));
  expect_unchanged(nest_short_axes, grid("i32:0 i32:#2 i32:0 i32:100"));
  expect_unchanged(nest_short_axes, grid("i32:0 i32:3 i32:0 i32:3"));
}

TEST(UnrollShortLoops, UnrollsOnlyAFewFixedTripsWithNoBreak) {
  const auto loop = [](const string& end, const string& go_on = "u1:1") {
    return "for i32:5 " + end + " { %j:i32 | store @0 %j %j  yield " + go_on + " }";
  };
  expect_rewrite(unroll_short_loops, loop("i32:7"), "store @0 i32:5 i32:5  store @0 i32:6 i32:6");
  expect_rewrite(unroll_short_loops, loop("i32:2"), "");
  expect_unchanged(unroll_short_loops, loop("i32:1000"));
  expect_unchanged(unroll_short_loops, loop("i32:$14"));
  expect_unchanged(unroll_short_loops, loop("i32:7", "u1:$14"));
}

TEST(PromoteLocals, BranchesYieldAndLoopsCarry) {
  expect_rewrite(promote_locals,
                 R"(declare @4  store @4 i32:1
                    if u1:$14 { %v:i32 = load @1 i32:0  store @4 %v } { }
                    for i32:0 i32:$15 { %j:i32 | %a:i32 = load @4  %b:i32 = add %a %j  store @4 %b  yield u1:1 }
                    %r:i32 = load @4  store @0 i32:0 %r)",
                 R"(%start:i32 = if u1:$14 { %v:i32 = load @1 i32:0  yield %v } { yield i32:1 }
                    %r:i32 = for i32:0 i32:$15 %start { %j:i32 %a:i32 | %b:i32 = add %a %j  yield u1:1 %b }
                    store @0 i32:0 %r)");
}

TEST(PromoteLocals, OnlyALargeArrayWithARunTimeIndexStaysInMemory) {
  const auto pick = [](const string& array, const string& index) {
    return each_i(
        fmt::format("declare {0}  store {0} i32:0 i32:7  store {0} i32:1 i32:9  %v:i32 = load {0} {1}  store @0 %i %v",
                    array, index));
  };
  expect_rewrite(promote_locals, pick("@6", "i32:1"), each_i("store @0 %i i32:9"));
  expect_unchanged(promote_locals, pick("@6", "%i"));
  const auto promote_and_sweep = [](Function& f) {
    promote_locals(f);
    remove_dead_code(f);
  };
  expect_rewrite(promote_and_sweep, pick("@5", "%i"),
                 each_i("%c:u1 = eq %i i32:1  %v:i32 = select %c i32:9 i32:7  store @0 %i %v"));
}

TEST(RemoveDeadCode, RemovesUnusedValuesAndCyclesButNoEffect) {
  expect_rewrite(remove_dead_code, "%v:i32 = load @0 i32:0  if u1:$14 { %w:i32 = neg %v } { }", "");
  expect_rewrite(remove_dead_code,
                 R"(%dead:i32 %sum:i32 = for i32:0 i32:$14 i32:1 i32:2 { %j:i32 %d:i32 %s:i32 |
                      %d2:i32 = add %d %s  %s2:i32 = add %s %j  yield u1:1 %d2 %s2 }
                    store @0 i32:0 %sum)",
                 R"(%sum:i32 = for i32:0 i32:$14 i32:2 { %j:i32 %s:i32 | %s2:i32 = add %s %j  yield u1:1 %s2 }
                    store @0 i32:0 %sum)");
  expect_unchanged(remove_dead_code, "if u1:$14 { %v:i32 = atomic add @0 i32:0 i32:1 } { }");
  expect_unchanged(remove_dead_code, "%v:i32 = load @0 i32:0  check_index @0 %v i32:#2");
  expect_unchanged(remove_dead_code,
                   "%r:i32 = loop i32:9 { %n:i32 | store @0 %n %n  %m:i32 = add %n i32:-1  %c:u1 = lt i32:0 %m "
                   "yield %c %m }");
}

TEST(RemoveUnusedArrays, KeepsArgumentsAndRenumbersTheRest) {
  const Function f = after(remove_unused_arrays, "declare @6  store @7 i32:0 i32:0 i32:1");
  string names;
  for (const Array& array : f.arrays) names += fmt::format("{}:{} ", array.name, array.alias_class);
  EXPECT_EQ(names, "x:0 y:1 x_again:0 overlapping:3 large:4 grid:5 ");
  EXPECT_EQ(code_of(f), "\ndeclare @4\nstore @5 i32:0 i32:0 i32:1\n");
}

// `index` defines %k, in a loop of %i over the range `bounds`.
bool proves(const string& bounds, const string& index, const string& extent) {
  const string body = fmt::format("parallel {} {{ %i:i32 | {} check_index @0 %k {} }}", bounds, index, extent);
  EXPECT_EQ(nodes_of(parsed(body), Op::CheckIndex).size(), 1U) << body;
  return nodes_of(after(prove_checks, body), Op::CheckIndex).empty();
}

TEST(ProveChecks, UsesLoopBoundsToTheLastElement) {
  const string same = "%k:i32 = add %i i32:0";
  EXPECT_TRUE(proves("i32:0 i32:#2", same, "i32:#2"));
  EXPECT_FALSE(proves("i32:0 i32:#2", same, "i32:#5"));
  EXPECT_FALSE(proves("i32:$14 i32:#2", same, "i32:#2"));
  EXPECT_TRUE(proves("i32:1 i32:#2", "%k:i32 = sub %i i32:1", "i32:#2"));
  EXPECT_FALSE(proves("i32:0 i32:#2", "%k:i32 = sub %i i32:1", "i32:#2"));
  EXPECT_FALSE(proves("i32:0 i32:#2", "%k:i32 = add %i i32:1", "i32:#2"));
  EXPECT_TRUE(proves("i32:0 i32:10", "%k:i32 = mul %i i32:3", "i32:28"));
  EXPECT_FALSE(proves("i32:0 i32:10", "%k:i32 = mul %i i32:3", "i32:27"));
}

TEST(ProveChecks, UsesClampsButNotWhatMayWrapOrBeEmpty) {
  const string all = "i32:$14 i32:$15";
  EXPECT_TRUE(proves(all, "%a:i32 = max %i i32:0  %k:i32 = min %a i32:9", "i32:10"));
  EXPECT_FALSE(proves(all, "%a:i32 = max %i i32:0  %k:i32 = min %a i32:10", "i32:10"));
  EXPECT_FALSE(proves(all, "%k:i32 = min %i i32:9", "i32:10"));
  EXPECT_TRUE(proves(all, "%k:i32 = mod %i i32:10", "i32:10"));
  EXPECT_FALSE(proves(all, "%k:i32 = rem %i i32:10", "i32:10"));
  EXPECT_TRUE(proves(all, "%a:u8 = cast %i  %k:i32 = cast %a", "i32:256"));
  EXPECT_FALSE(proves(all, "%a:i8 = cast %i  %k:i32 = cast %a", "i32:256"));
  // i + 2 can wrap to a negative number, and an empty array has no element to clamp to.
  EXPECT_FALSE(proves("i32:0 i32:#2", "%a:i32 = add %i i32:2  %k:i32 = min %a i32:9", "i32:10"));
  EXPECT_FALSE(proves(all, "%last:i32 = sub i32:#2 i32:1  %a:i32 = min %i %last  %k:i32 = max %a i32:0", "i32:#2"));
}

TEST(SplitTasks, RecomputesWhatDependsOnArgumentsAlone) {
  const string negate = "%n:i32 = neg i32:$14 ";
  expect_rewrite(split_tasks, negate + "store @1 i32:0 %n " + each_i("store @0 %i %n"),
                 task(negate + "store @1 i32:0 %n") + task(negate + each_i("store @0 %i %n")));
  const string reads = each_i("%v:i32 = load @1 i32:0  store @0 %i %v");
  expect_rewrite(split_tasks, reads + reads, task(reads) + task(reads));
}

TEST(SplitTasks, PassesALoadedValueThroughTheFrame) {
  // Loading it again would see what the loop has stored.
  const Function f = after(split_tasks, "%v:i32 = load @0 i32:0 " + each_i("store @0 %i %i") + "store @1 i32:0 %v");
  ASSERT_EQ(f.body.nodes.size(), 3U);
  const Value first = f.region(f.body.nodes[0]).nodes.back();
  const Value last = f.stored_value(f.region(f.body.nodes[2]).nodes.back());
  EXPECT_EQ(f.array_of(f.stored_value(first)).name, "x");
  EXPECT_EQ(f.array_of(first).space, Space::Frame);
  EXPECT_EQ(&f.array_of(last), &f.array_of(first));
}

string each_j(const string& body) { return "for i32:0 i32:$15 { %j:i32 | " + body + " yield u1:1 } "; }

TEST(HoistInvariants, MovesPureNodesAsFarOutAsTheirOperandsAllow) {
  const string fixed = "%a:i32 = neg i32:$14 ";
  const string by_i = "%b:i32 = sub %a %i ";
  const string by_j = "%c:i32 = sub %b %j  store @0 %j %c";
  expect_rewrite(hoist_invariants, each_i(each_j(fixed + by_i + by_j)), fixed + each_i(by_i + each_j(by_j)));
  expect_unchanged(hoist_invariants, each_i("%v:i32 = load @1 i32:0  %n:i32 = neg %v  store @0 %i %n"));
  expect_unchanged(hoist_invariants, each_j("if u1:$14 { %costly:f32 = pow f32:$16 f32:0.3 } { }"));
}

TEST(ClassifyAtomics, WeakensAsFarAsIsSafe) {
  const auto in_task = [](const string& body) { return task(each_i("%k:i32 = load @1 %i " + body)); };
  const auto classify = [](Function& function) { classify_atomics(function); };
  expect_rewrite(classify, in_task("%o:i32 = atomic add @0 %i %k"),
                 in_task("%o:i32 = load @0 %i  %n:i32 = add %o %k  store @0 %i %n"));
  expect_rewrite(classify, in_task("%o:i32 = atomic min @0 i32:0 %k"), in_task("reduce min @0 i32:0 %k"));
  expect_rewrite(classify, in_task("%o:i32 = atomic add @0 %k %i"), in_task("scatter add @0 %k %i"));
  expect_rewrite(classify, task("%o:i32 = atomic add @0 i32:0 i32:1"),
                 task("%o:i32 = load @0 i32:0  %n:i32 = add %o i32:1  store @0 i32:0 %n"));
  expect_unchanged(classify, in_task("%o:i32 = atomic add @0 i32:0 i32:1  store @1 %i %o"));
  expect_unchanged(classify, in_task("%o:i32 = atomic add @0 %i %k  %v:i32 = load @2 %k"));
  expect_unchanged(classify, in_task("%o:i32 = atomic add @3 %i %k"));
}

string store_then_load(const string& between) {
  return each_i("%next:i32 = add %i i32:1  store @0 %i i32:7 " + between + " %v:i32 = load @0 %i  store @1 %i %v");
}

TEST(ForwardLoads, ForwardsAcrossStoresToOtherElements) {
  for (const string between : {"", "store @1 i32:$14 i32:0", "store @0 %next i32:0", "store @2 %next i32:0",
                               "for i32:0 %i { %j:i32 | store @1 %j %j  yield u1:1 }"}) {
    expect_rewrite(forward_loads, store_then_load(between),
                   each_i("%next:i32 = add %i i32:1  store @0 %i i32:7 " + between + " store @1 %i i32:7"));
  }
  expect_rewrite(forward_loads, "%a:i32 = load @0 i32:0  %b:i32 = load @0 i32:0  store @1 %a %b",
                 "%a:i32 = load @0 i32:0  store @1 %a %a");
}

TEST(ForwardLoads, StopsAtAnythingThatMayChangeTheElement) {
  for (const string between : {"store @0 i32:$14 i32:0", "store @2 %i i32:0", "if u1:$14 { store @0 %i i32:0 } { }",
                               "%o:i32 = atomic add @0 %i i32:1", "%flag:i32 = volatile_load @1 i32:0"}) {
    expect_unchanged(forward_loads, store_then_load(between));
  }
  expect_unchanged(forward_loads, "store @3 i32:0 i32:7  store @3 i32:1 i32:8  %v:i32 = load @3 i32:0");
  expect_unchanged(forward_loads, "if u1:$14 { store @0 i32:0 i32:7 } { %v:i32 = load @0 i32:0 }");
  // The store reaches the load of the next round.
  expect_unchanged(forward_loads, R"(store @0 i32:0 i32:7
    for i32:0 i32:9 { %j:i32 | %v:i32 = load @0 i32:0  store @0 i32:0 %j  yield u1:1 })");
}

string add_into(const string& index) {
  return "%v:i32 = load @0 " + index + " %w:i32 = add %v %j  store @0 " + index + " %w ";
}

TEST(CacheLoopElements, CarriesAnOwnedElementAndGuardsItsLoadAndStore) {
  const Function f = after(cache_loop_elements, task(each_i(each_j(add_into("%i")))));
  const Value loop = nodes_of(f, Op::For).at(0);
  const Values branches = nodes_of(f, Op::If);
  ASSERT_EQ(branches.size(), 2U);
  EXPECT_EQ(nodes_of(f, Op::Load), f.region(branches[0]).nodes);
  EXPECT_EQ(nodes_of(f, Op::Store), f.region(branches[1]).nodes);
  EXPECT_EQ(f.initial_values(loop)[0], f.control(branches[0]).results.at(0));
  EXPECT_EQ(f.stored_value(nodes_of(f, Op::Store).at(0)), f.control(loop).results.at(0));
}

TEST(CacheLoopElements, LeavesAnElementThatSomethingElseMaySee) {
  expect_unchanged(cache_loop_elements, task(each_i(each_j(add_into("i32:0")))));
  expect_unchanged(cache_loop_elements, task(each_j(add_into("i32:0") + "%other:i32 = load @2 %j")));
  expect_unchanged(cache_loop_elements, task(each_j(add_into("i32:0") + "store @0 i32:$14 %j")));
  expect_unchanged(cache_loop_elements, task(each_j(add_into("i32:0") + "check @0 u1:$14 %j %j")));
}

TEST(ClusterAccesses, MovesLoadsUpAndStoresDownButNotPastEachOther) {
  const string load0 = "%a:i32 = load @7 %i i32:0 ";
  const string load1 = "%b:i32 = load @7 %i i32:1 ";
  const string store0 = "store @7 %i i32:0 %a ";
  const string store1 = "store @7 %i i32:1 %b ";
  expect_rewrite(cluster_accesses, task(each_i(load1 + store1 + load0 + store0)),
                 task(each_i(load0 + load1 + store0 + store1)));
  expect_unchanged(cluster_accesses, task(each_i(load0 + "store @7 i32:$14 i32:1 %a " + load1)));
  expect_unchanged(cluster_accesses, task(each_i(load0 + store0 + "%b:i32 = load @7 i32:$14 i32:0 " + store1)));
}

string doubling(const string& kept, const string& go_on, const string& also_inside, const string& afterwards) {
  return fmt::format(R"(%r:i32 = loop i32:1 {{ %z:i32 |
                          %c:u1 = lt %z i32:$14
                          %next:i32 = if %c {{ %twice:i32 = add %z %z  yield %twice }} {{ yield {} }}
                          {} yield {} %next }} {})",
                     kept, also_inside, go_on, afterwards);
}

TEST(RelaxExitValues, DropsOnlyAValueThatNothingCanRead) {
  expect_rewrite(relax_exit_values, doubling("%z", "%c", "", ""), doubling("i32:undef", "%c", "", ""));
  expect_unchanged(relax_exit_values, doubling("%z", "%c", "", "store @0 i32:0 %r"));
  expect_unchanged(relax_exit_values, doubling("%z", "%c", "store @0 i32:0 %next", ""));
  expect_unchanged(relax_exit_values, doubling("%z", "u1:$15", "", ""));
  expect_unchanged(relax_exit_values, doubling("%z", "%more", "%more:u1 = or %c u1:$15", ""));
}

// The shape of the %k that `code` defines: its stride, or else its kind.
string shape_of(const string& code) {
  const Function f =
      parsed("parallel i32:0 i32:9 i32:0 i32:#2 { %row:i32 %i:i32 | %odd:u1 = cast %i " + code + " store @1 %i %k }");
  const LaneShape shape = LaneShapes(f, f.body.nodes[0])[f.stored_value(nodes_of(f, Op::Store).back())];
  if (!shape.is_varying()) return std::to_string(shape.stride);
  return shape.kind == LaneShape::Kind::MostlyLinear ? "mostly linear" : "varying";
}

TEST(LaneShapes, FollowArithmeticAndControlFlow) {
  const std::pair<const char*, const char*> cases[] = {
      {"%k:i32 = mul %row i32:$14", "0"},
      {"%k:i32 = load @0 %row", "0"},
      {"%k:i32 = add %i %row", "1"},
      {"%a:i32 = mul %i i32:3  %k:i32 = sub %row %a", "-3"},
      {"%a:i32 = shl %i i32:2  %k:i32 = add %a %i", "5"},
      {"%k:i32 = min %i i32:$14", "mostly linear"},
      {"%k:i32 = mod %i i32:#2", "mostly linear"},
      {"%k:i32 = mul %i %row", "varying"},
      {"%k:i32 = load @0 %i", "varying"},
      {"%a:u8 = cast %i  %k:i32 = cast %a", "varying"},
      {"%k:i32 = atomic add @0 i32:0 i32:1", "varying"},
      {"%k:i32 = select %odd i32:1 i32:2", "varying"},
      {"%k:i32 = if u1:$14 { %a:i32 = add %i i32:1  yield %a } { yield %i }", "1"},
      {"%k:i32 = if %odd { %a:i32 = neg %row  yield %a } { yield %row }", "varying"},
      {"%k:i32 = for i32:0 %row %i { %j:i32 %s:i32 | %n:i32 = add %s %j  yield u1:1 %n }", "1"},
      {"%k:i32 = for i32:0 %row i32:0 { %j:i32 %s:i32 | %n:i32 = add %s %s  %m:i32 = sub %n %i  yield u1:1 %m }",
       "varying"},
      {"%k:i32 = for i32:0 %i i32:0 { %j:i32 %s:i32 | %n:i32 = add %s i32:2  yield u1:1 %n }", "varying"},
  };
  for (const auto& [code, expected] : cases) EXPECT_EQ(shape_of(code), expected) << code;
}

TEST(LaneShapes, ACounterStaysUniformInsideADivergentLoop) {
  const Function f = parsed(each_i(R"(for i32:0 %i { %j:i32 | store @0 %j %j  yield u1:1 }
                                      for i32:0 i32:$14 { %j:i32 | store @0 %j %j  yield u1:1 })"));
  const LaneShapes shapes(f, f.body.nodes[0]);
  const Values loops = nodes_of(f, Op::For);
  EXPECT_TRUE(shapes.diverges(f, loops.at(0)));
  EXPECT_TRUE(shapes[f.region(loops.at(0)).params[0]].is_uniform());
  EXPECT_FALSE(shapes.diverges(f, loops.at(1)));
}

// Of the one alias class that the loop touches.
Usage usage_in(const string& loop) {
  const Function f = parsed(loop);
  const auto usage = memory_usage(f, f.body.nodes.at(0), f.count_uses()).by_class;
  EXPECT_EQ(usage.size(), 1U) << loop;
  return usage.begin()->second;
}

TEST(Dependence, ClassifiesHowIterationsShareMemory) {
  const std::pair<const char*, Usage> cases[] = {
      {"%v:i32 = load @0 %i  %w:i32 = load @0 %v", Usage::ReadOnly},
      {"%v:i32 = load @0 %i  store @2 %i %v", Usage::Owned},
      {"%k:i32 = add %i i32:$14  store @0 %k %i", Usage::Owned},
      {"%a:i32 = mul %i i32:2  %b:i32 = add %a i32:1  store @0 %a %i  store @0 %b %i", Usage::Owned},
      {"%a:i32 = mul %i i32:2  %b:i32 = add %a i32:2  store @0 %a %i  store @0 %b %i", Usage::Contended},
      {"%k:i32 = add %i i32:1  %v:i32 = load @2 %k  store @0 %i %v", Usage::Ordered},
      {"%k:i32 = add %i i32:100  %v:i32 = load @2 %k  store @0 %i %v", Usage::Contended},
      {"%v:i32 = load @0 i32:0  %m:i32 = max %v %i  store @0 i32:0 %m", Usage::Ordered},
      {"%k:i32 = add %i i32:$14  store @0 %k %i  store @0 %i %i", Usage::Contended},
      {"%k:i32 = mul %i i32:$14  store @0 %k %i", Usage::Contended},
      {"%a:i32 = atomic add @0 i32:0 %i  %b:i32 = atomic max @0 i32:1 %i", Usage::Reduced},
      {"%a:i32 = atomic add @0 i32:0 %i  %b:i32 = atomic max @0 i32:$14 %i", Usage::Contended},
      {"%a:i32 = atomic replace @0 i32:0 %i", Usage::Contended},
      {"%k:i32 = shr %i i32:1  %a:i32 = atomic add @0 %k %i", Usage::Scattered},
      {"store @3 %i %i", Usage::Ordered},
  };
  for (const auto& [body, expected] : cases) EXPECT_EQ(usage_in(each_i(body)), expected) << body;
  const string grid = "parallel i32:0 i32:3 i32:0 i32:3 { %i:i32 %j:i32 | ";
  EXPECT_EQ(usage_in(grid + "store @7 %j %i %i }"), Usage::Owned);
  EXPECT_EQ(usage_in(grid + "store @7 %i %i %j }"), Usage::Contended);
}

TEST(Dependence, OnlyALoopThatWatchesOtherThreadsMayWait) {
  const auto may_wait = [](const string& read) {
    const Function f = parsed(each_i("loop { %v:i32 = " + read + " %c:u1 = ne %v %i  yield %c }"));
    return iterations_may_wait(f, f.body.nodes[0], f.count_uses());
  };
  EXPECT_TRUE(may_wait("volatile_load @0 i32:0"));
  EXPECT_TRUE(may_wait("compare_swap @0 i32:0 i32:0 i32:1"));
  EXPECT_TRUE(may_wait("atomic or @0 i32:0 i32:0"));
  EXPECT_FALSE(may_wait("load @0 %i  %unused:i32 = atomic add @1 i32:0 i32:1"));
}

TEST(Accumulators, TermsMayBeReorderedOnlyIfNoPartialResultIsSeen) {
  const std::pair<const char*, std::optional<Combine>> cases[] = {
      {"%n:i32 = sub %s %j", Combine::Add},
      {"%n:i32 = if u1:$14 { %m:i32 = max %j %s  yield %m } { yield %s }", Combine::Max},
      {"%n:i32 = sub %j %s", std::nullopt},
      {"%n:i32 = add %s %s", std::nullopt},
      {"%m:i32 = mul %s i32:3  %n:i32 = add %m %j", std::nullopt},
      {"%n:i32 = add %s %j  store @0 %j %n", std::nullopt},
      {"%m:i32 = add %s %j  %n:i32 = select u1:$14 %m i32:0", std::nullopt},
  };
  for (const auto& [body, expected] : cases) {
    const Function f =
        parsed(fmt::format("%r:i32 = for i32:0 i32:9 i32:0 {{ %j:i32 %s:i32 | {} yield u1:1 %n }}", body));
    EXPECT_EQ(accumulation_of(f, f.body.nodes[0], 0), expected) << body;
  }
}

}  // namespace
}  // namespace qd::test
