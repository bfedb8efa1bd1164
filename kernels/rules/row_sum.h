#pragma once

namespace sparseops {

// Every back end sums across a row in one order, so all get the same bits. There are this many
// partial sums, and column c is added to number c modulo the count. Then the upper half of the sums
// is added to the lower half until one is left.
template <typename T>
inline constexpr int kRowSums = 512 / sizeof(T);

}  // namespace sparseops
