// Reads the rows of a QuantizedLayout with vectors. Include it after vector-inl.h.

// Reads kLanes<V> codes from `column` on. For a vector of 4-bit codes, `column` must be even.
template <int kBits, typename V>
HWY_INLINE V LoadCodes(const uint8_t* row, int64_t column) {
  if constexpr (std::is_arithmetic_v<V>) {
    return QuantizedLayout{kBits}.ReadCode(row, column);
  } else {
    const hn::DFromV<V> floats;
    const hn::RebindToSigned<decltype(floats)> ints;
    if constexpr (kBits == 8) {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(ints)>(), row + column);
      return hn::ConvertTo(floats, hn::PromoteTo(ints, bytes));
    } else if constexpr (kLanes<V> == 16) {
      using Half = hn::Vec<hn::Half<decltype(floats)>>;
      return Combine(floats, LoadCodes<4, Half>(row, column + 8), LoadCodes<4, Half>(row, column));
    } else {
      // Every lane gets all the codes, and shifts its own down.
      const hn::RebindToUnsigned<decltype(floats)> words;
      alignas(32) static constexpr uint32_t kShifts[] = {0, 4, 8, 12, 16, 20, 24, 28};
      uint32_t word = 0;
      std::memcpy(&word, row + column / 2, kLanes<V> / 2);
      const auto codes = (hn::Set(words, word) >> hn::Load(words, kShifts)) & hn::Set(words, 15);
      return hn::ConvertTo(floats, hn::BitCast(ints, codes));
    }
  }
}

// Does what QuantizedLayout::ReadScale does, in the form that is fastest for vectors.
template <int kBits>
HWY_INLINE RowScale LoadScale(const uint8_t* row, int64_t dim) {
  const QuantizedLayout layout = {kBits, dim};
#if HWY_TARGET <= HWY_AVX2
  if constexpr (kBits == 4) {
    const auto* halves = reinterpret_cast<const Float16*>(row + layout.code_bytes());
    const auto both = LoadAs<hn::Vec<hn::FixedTag<float, 2>>>(halves);
    return {hn::GetLane(both), hn::ExtractLane(both, 1)};
  } else {  // two loads, so that each goes straight into all lanes
    RowScale scale;
    std::memcpy(&scale.scale, row + layout.code_bytes(), sizeof(float));
    std::memcpy(&scale.bias, row + layout.code_bytes() + sizeof(float), sizeof(float));
    return scale;
  }
#else
  return layout.ReadScale(row);
#endif
}
