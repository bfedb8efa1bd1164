#pragma once

namespace sparseops {

// The number of partial sums in a sum across a row. Every back end adds in the same order, so that
// all get the same bits. Column c is added to partial sum c % kRowSums. Then the upper half of the
// sums is added to the lower half, repeatedly, until one is left.
template <typename T>
inline constexpr int kRowSums = 512 / sizeof(T);

}  // namespace sparseops
