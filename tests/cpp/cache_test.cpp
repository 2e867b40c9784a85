// The disk cache, as C++ meets it. The Python tests have its faults and its limits.
#include <cstdlib>

#include "quadrants/api/cached_compile.h"
#include "quadrants/core/artifact/serialise.h"
#include "quadrants/core/ir/serialise.h"
#include "quadrants/core/ir/text.h"
#include "support.h"

namespace qd::test {
namespace {

constexpr std::string_view kSquare = R"(kernel "square" slots 4 frame 0
  array "x" f32 argument slot 1 class 0 element 0 ( ? 4 )
  parallel i32:0 i32:#2 { %i:i32 |
    %x:f32 = load @0 %i
    %y:f32 = mul %x %x
    store @0 %i %y
  })";

TEST(Cache, TheIrComesBackWhole) {
  ir::Function function = ir::parse(kSquare);
  function.locations.push_back({.file = "é.py", .line = 7});
  const ir::Function read = ir::function_from_bytes(ir::to_bytes(function));
  EXPECT_EQ(ir::to_text(read), ir::to_text(function));
  EXPECT_EQ(read.locations.back().file, "é.py");
}

TEST(Cache, EachTargetHasItsOwnCode) {
  std::string folder = testing::TempDir() + "cacheXXXXXX";
  ASSERT_TRUE(mkdtemp(folder.data()));
  for (const char* target : {"sse", "avx2", "avx512", "sm_80", "sm_90", "gfx942"}) {
    const CompileOptions options{.target = target, .cache = {.folder = folder}};
    const Compiled made = compile_or_load(ir::parse(kSquare), options, false);
    const Compiled found = compile_or_load(ir::parse(kSquare), options, false);
    EXPECT_FALSE(made.is_from_cache);
    EXPECT_TRUE(found.is_from_cache);
    EXPECT_EQ(found.artifact.target, target);
    EXPECT_EQ(to_bytes(found.artifact), to_bytes(made.artifact));
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace qd::test
