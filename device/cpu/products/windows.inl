// The inner loops of the convolutions that are not one matrix product. Part of routines.cpp.

/// Calls `body` with each tap's offsets in the input and in the weights.
template <class Body>
HWY_INLINE void for_each_tap(const Stencil& stencil, Body body) {
  const auto& [x_plane, x_line, x_pixel] = stencil.x_strides;
  const auto& [w_plane, w_line, w_pixel] = stencil.weight_strides;
  for (Index i = 0; i < stencil.taps[0]; ++i) {
    for (Index j = 0; j < stencil.taps[1]; ++j) {
      for (Index k = 0; k < stencil.taps[2]; ++k) {
        body(i * x_plane + j * x_line + k * x_pixel, i * w_plane + j * w_line + k * w_pixel);
      }
    }
  }
}

template <Index Pixels>
HWY_INLINE void stencil_pixels(const Stencil& stencil, Index first) {
  const Index step = stencil.x_step;
  const Output out = stencil.out.at(first, 0);
  for (Index next = 0; next < stencil.channels; next += lanes) {
    const Index channel = overlapped(next, stencil.channels);
    const float* x = stencil.x + first * step + channel;
    std::array<Floats, Pixels> sums;
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = hn::Zero(floats);
    for_each_tap(
        stencil, [&](Index input, Index tap) HWY_ATTR __attribute__((always_inline)) {
          const Floats weight = load(stencil.weights + tap + channel);
#pragma GCC unroll 8
          for (Index i = 0; i < Pixels; ++i) {
            sums[i] = hn::MulAdd(load(x + input + i * step), weight, sums[i]);
          }
        });
#pragma GCC unroll 8
    for (Index i = 0; i < Pixels; ++i) finish_vector(sums[i], out, i, channel);
  }
}

void stencil(const Stencil& stencil) {
  if (stencil.channels < lanes) {
    for (Index pixel = 0; pixel < stencil.pixels; ++pixel) {
      std::array<float, lanes> sums{};
      for (Index channel = 0; channel < stencil.channels; ++channel) {
        const float* x = stencil.x + pixel * stencil.x_step + channel;
        float sum = 0;
        for_each_tap(stencil, [&](Index input, Index tap) {
          sum += x[input] * stencil.weights[tap + channel];
        });
        sums[channel] = sum;
      }
      finish({sums.data(), 0, 1}, 1, stencil.channels, stencil.out.at(pixel, 0));
    }
    return;
  }
  Index pixel = 0;
  for (; pixel + 8 <= stencil.pixels; pixel += 8) stencil_pixels<8>(stencil, pixel);
  for (; pixel < stencil.pixels; ++pixel) stencil_pixels<1>(stencil, pixel);
  if (is_smooth(stencil.out.activation)) {
    activate_smoothly(stencil.out, stencil.pixels, stencil.channels);
  }
}

HWY_INLINE std::array<Floats, 4> spread_line(Floats a, Floats b, Floats c, Floats d) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)};
}

void spread(const std::array<const float*, 16>& pixels, Index channels, float* planes,
            Index plane) {
  for (Index c = 0; c < channels; c += lanes) {
    std::array<std::array<Floats, 4>, 4> rows;
#pragma GCC unroll 4
    for (Index i = 0; i < 4; ++i) {
      const float* const* row = &pixels[4 * i];
      rows[i] = spread_line(load(row[0] + c), load(row[1] + c), load(row[2] + c), load(row[3] + c));
    }
#pragma GCC unroll 4
    for (Index j = 0; j < 4; ++j) {
      const auto column = spread_line(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
#pragma GCC unroll 4
      for (Index i = 0; i < 4; ++i) store(column[i], planes + (4 * i + j) * plane + c);
    }
  }
}

HWY_INLINE std::array<Floats, 2> collect_line(Floats a, Floats b, Floats c, Floats d) {
  return {hn::Add(hn::Add(b, c), a), hn::Sub(hn::Sub(b, c), d)};
}

bool collect(const float* planes, Index plane, Index channels, Index rows, Index columns,
             Index line, const Output& output) {
  const Output out = output;
  // It stays 0 unless it meets an infinity or a NaN.
  Floats witness = hn::Zero(floats);
  for (Index c = 0; c < channels; c += lanes) {
    std::array<std::array<Floats, 2>, 4> halves;
#pragma GCC unroll 4
    for (Index i = 0; i < 4; ++i) {
      const float* row = planes + 4 * i * plane + c;
      halves[i] =
          collect_line(load(row), load(row + plane), load(row + 2 * plane), load(row + 3 * plane));
    }
#pragma GCC unroll 2
    for (Index j = 0; j < 2; ++j) {
      const auto column = collect_line(halves[0][j], halves[1][j], halves[2][j], halves[3][j]);
      witness = hn::MulAdd(hn::Add(column[0], column[1]), hn::Zero(floats), witness);
      if (j >= columns) continue;
      finish_vector(column[0], out, j, c);
      if (rows == 2) finish_vector(column[1], out, line + j, c);
    }
  }
  if (is_smooth(out.activation)) {
    for (Index i = 0; i < rows; ++i) activate_smoothly(out.at(i * line, 0), columns, channels);
  }
  return hn::AllTrue(floats, hn::Eq(witness, hn::Zero(floats)));
}
