#include "kernels/core/magnitude.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace sparseops {
namespace {

TEST(MagnitudeTest, TheLargestValueIsFoundAtEveryPosition) {
  for (size_t position = 0; position < 41; ++position) {
    std::vector<float> values(41, std::nextafter(2.0f, 0.0f));
    values[position] = -9;
    EXPECT_GE(BoundMagnitude(values), 9) << position;
    EXPECT_LT(BoundMagnitude(values), 9 * 1.01) << position;
    values[position] = NAN;
    EXPECT_EQ(BoundMagnitude(values), INFINITY) << position;
  }
}

}  // namespace
}  // namespace sparseops
