// The constant folder's narrow floats. The Python tests compare them, and generated code, with ml_dtypes.
#include "quadrants/core/float_format.h"

#include <gtest/gtest.h>

#include <cmath>

namespace qd::test {
namespace {

TEST(NarrowFloats, LargestAndSmallestValuesAreThoseOfTheStandards) {
  const std::tuple<Type, double, double> limits[] = {
      {Type::F16, 65504, 0x1p-24},    {Type::BF16, 0x1.FEp127, 0x1p-133}, {Type::F8E4M3FN, 448, 0x1p-9},
      {Type::F8E5M2, 57344, 0x1p-16}, {Type::F8E4M3FNUZ, 240, 0x1p-10},   {Type::F8E5M2FNUZ, 57344, 0x1p-17}};
  for (const auto& [type, largest, smallest] : limits) {
    EXPECT_EQ(decode_narrow(type, format_of(type).overflow() - 1), largest) << name_of(type);
    EXPECT_EQ(decode_narrow(type, 1), smallest) << name_of(type);
    EXPECT_EQ(encode_narrow(type, 1e300), format_of(type).overflow()) << name_of(type);
    EXPECT_TRUE(std::isnan(Number::real(type, NAN).as_real())) << name_of(type);
  }
}

TEST(NarrowFloats, EveryTieGoesToTheEvenNeighbour) {
  for (const TypeInfo& row : kTypes) {
    const Type type = type_named(row.name).value_or(Type::Void);
    for (uint32_t code = 0; is_narrow_float(type) && code + 1 < format_of(type).overflow(); ++code) {
      const double tie = (decode_narrow(type, code) + decode_narrow(type, code + 1)) / 2;
      ASSERT_EQ(encode_narrow(type, std::nextafter(tie, 0)), code) << row.name;
      ASSERT_EQ(encode_narrow(type, tie), code + code % 2) << row.name;
      ASSERT_EQ(encode_narrow(type, std::nextafter(tie, INFINITY)), code + 1) << row.name;
    }
  }
}

}  // namespace
}  // namespace qd::test
