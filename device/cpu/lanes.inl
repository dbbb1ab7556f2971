// Vector types, and the few operations that differ between instruction sets. Part of kernels.cpp.

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::CappedTag<float, 16>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;

constexpr FloatTag floats;
constexpr IntTag ints;
constexpr std::uint32_t lanes = hn::MaxLanes(floats);
constexpr bool has_32_registers = lanes == 16;

template <class Tag, class Mask>
HWY_INLINE std::uint64_t mask_bits(Tag tag, Mask mask) {
  std::array<std::uint8_t, 8> bytes;
  hn::StoreMaskBits(tag, mask, bytes.data());
  // Reading more than was written would stall until the store has landed.
  std::conditional_t<(hn::MaxLanes(Tag()) > 8), std::uint16_t, std::uint8_t> bits = 0;
  std::memcpy(&bits, bytes.data(), sizeof bits);
  return bits;
}

HWY_INLINE float total(Floats values) {
  return hn::GetLane(hn::SumOfLanes(floats, values));
}

/// The even, and the odd, lanes of `low` followed by those of `high`.
template <class Tag, class Vector>
HWY_INLINE std::array<Vector, 2> deal(Tag tag, Vector low, Vector high) {
#if HWY_TARGET == HWY_SCALAR
  (void)tag;
  return {low, high};
#else
  return {hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low)};
#endif
}

/// Reads `Count` vectors as records of `Count` lanes, and puts each field in a vector of its own.
template <class Tag, class Vector, std::size_t Count>
HWY_INLINE void transpose(Tag tag, std::array<Vector, Count>& vectors) {
#pragma GCC unroll 4
  for (std::size_t stage = 1; stage < Count; stage *= 2) {
    std::array<Vector, Count> next;
#pragma GCC unroll 8
    for (std::size_t i = 0; 2 * i < Count; ++i) {
      const auto dealt = deal(tag, vectors[2 * i], vectors[2 * i + 1]);
      next[i] = dealt[0];
      next[i + Count / 2] = dealt[1];
    }
    vectors = next;
  }
}

template <bool Half>
HWY_INLINE Floats load_elements(const std::byte* vector, std::size_t first) {
  if constexpr (Half) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    const auto* elements = reinterpret_cast<const hwy::float16_t*>(vector);
    return hn::PromoteTo(floats, hn::LoadU(halves, elements + first));
  } else {
    return hn::LoadU(floats, reinterpret_cast<const float*>(vector) + first);
  }
}

/// Zeroes the lanes from `count` on.
HWY_INLINE Floats keep_first(Floats values, std::size_t count) {
  return hn::IfThenElseZero(hn::FirstN(floats, std::min<std::size_t>(count, lanes)), values);
}

/// Rows' codes are stored unsigned, with this added, as the instructions below need.
constexpr int code_bias = 128;

// `add_products` adds to each lane the products of its four unsigned row codes and four signed
// query codes. Without VNNI, pairs of products pass through 16 bits, so queries get seven.
#if HWY_TARGET == HWY_AVX3_DL
constexpr int query_levels = 127;
HWY_INLINE Ints add_products(Ints sum, Ints row, Ints query) {
  // With the intrinsic, GCC copies every accumulator on every step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(row.raw), "v"(query.raw));
  return sum;
}
#elif HWY_TARGET == HWY_AVX3
constexpr int query_levels = 63;
HWY_INLINE Ints add_products(Ints sum, Ints row, Ints query) {
  const __m512i pairs = _mm512_maddubs_epi16(row.raw, query.raw);
  return hn::Add(sum, Ints{_mm512_madd_epi16(pairs, _mm512_set1_epi16(1))});
}
#elif HWY_TARGET == HWY_AVX2
constexpr int query_levels = 63;
HWY_INLINE Ints add_products(Ints sum, Ints row, Ints query) {
  const __m256i pairs = _mm256_maddubs_epi16(row.raw, query.raw);
  return hn::Add(sum, Ints{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))});
}
#else
constexpr int query_levels = 127;
HWY_INLINE Ints add_products(Ints sum, Ints row, Ints query) {
  for (int shift = 0; shift < 32; shift += 8) {
    const Ints code = hn::And(hn::ShiftRightSame(row, shift), hn::Set(ints, 0xff));
    sum = hn::Add(sum, hn::Mul(code, hn::ShiftRight<24>(hn::ShiftLeftSame(query, 24 - shift))));
  }
  return sum;
}
#endif
