// A vector's worth of the codes of a QuantizedLayout row, from `column` on, which is even.
// Included after vector-inl.h, in x86 targets from AVX2 up.

inline constexpr hn::ScalableTag<int32_t> kCodes;
inline constexpr hn::ScalableTag<uint64_t> kCodePairs;

template <int kBits>
HWY_INLINE Floats LoadCodes(const uint8_t* row, int64_t column) {
  const hn::DFromV<Floats> floats;
  if constexpr (kBits == 8) {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(kCodes)>(), row + column);
    return hn::ConvertTo(floats, hn::PromoteTo(kCodes, bytes));
  } else {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, decltype(kCodePairs)>(), row + column / 2);
    const auto words = hn::PromoteTo(hn::Rebind<uint32_t, decltype(kCodePairs)>(), bytes);
    const auto pairs = hn::PromoteTo(kCodePairs, words);
    const auto spread = hn::BitCast(kCodes, pairs | hn::ShiftLeft<28>(pairs));
    return hn::ConvertTo(floats, spread & hn::Set(kCodes, 15));
  }
}

template <int kBits>
HWY_INLINE void StoreCodes(uint8_t* row, int64_t column, Floats codes) {
  // Adding 2^23 leaves a small whole number in the low bits.
  const Floats biased = codes + Splat<Floats>(0x1p23f);
  if constexpr (kBits == 8) {
    const hn::Rebind<uint8_t, decltype(kCodes)> bytes;
    const auto words = hn::BitCast(hn::ScalableTag<uint32_t>(), biased);
    hn::StoreU(hn::TruncateTo(bytes, words), bytes, row + column);
  } else {
    const hn::Rebind<uint8_t, decltype(kCodePairs)> bytes;
    const auto pairs = hn::BitCast(kCodePairs, biased) & hn::Set(kCodePairs, 0xf'0000000f);
    hn::StoreU(hn::TruncateTo(bytes, pairs | hn::ShiftRight<28>(pairs)), bytes, row + column / 2);
  }
}
