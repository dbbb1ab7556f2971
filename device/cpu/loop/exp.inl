// The exponential, which is most of a softmax. Part of maps.cpp and pairs.cpp.

/// e^a, or e^(a - b).
struct Exp {
  static HWY_INLINE float power(float a) { return a; }
  static HWY_INLINE float power(float a, float b) { return a - b; }

  template <class... In>
  static HWY_INLINE float apply(In... in) {
    return scalar::exp(power(in...));
  }

#if HWY_TARGET == HWY_AVX3
  /// The same bits, with one instruction to scale by 2^n and to drop what vanishes.
  template <class... In>
  static HWY_INLINE void apply_to_block(float* out, const In*... in) {
    const __m512 x = (_mm512_loadu_ps(in) - ...);
    const __mmask16 remains = _mm512_cmp_ps_mask(x, _mm512_set1_ps(-104), _CMP_NLT_UQ);
    const __m512 bounded = _mm512_maskz_min_ps(remains, _mm512_set1_ps(89), x);
    std::array<float, block> powers;
    std::array<float, block> fractions;
    _mm512_storeu_ps(powers.data(), bounded);
#pragma GCC unroll 1
    for (int i = 0; i < block; ++i) {
      const scalar::Exponential e(powers[i], 1);
      fractions[i] = 1 + e.excess;
      powers[i] = e.n;
    }
    _mm512_storeu_ps(out, _mm512_maskz_scalef_ps(remains, _mm512_loadu_ps(fractions.data()),
                                                 _mm512_loadu_ps(powers.data())));
  }
#endif
};
