// Computes the backward pass of max pooling for one column of the bag [begin, end), which must not
// be empty. The first of the largest values gets the whole gradient, and NaN counts as the largest.
template <typename V, typename Read, typename Write>
SPARSEOPS_HD void RouteToMax(int64_t begin, int64_t end, V gradient, Read read, Write write) {
  V max = read(begin);
  for (int64_t i = begin + 1; i < end; ++i) max = MaxRule::Combine(max, read(i));
  for (int64_t i = begin; i < end; ++i) {
    const V x = read(i);
    const auto wins = Or(x == max, IsNaN(x));
    write(i, IfThenElse(wins, gradient, Splat<V>(0)));
    gradient = IfThenElse(wins, Splat<V>(0), gradient);
  }
}
