// What is done to rows around a product: copies, epilogues and the softmax. Part of routines.cpp.

using kernel::Activation;

HWY_INLINE Floats load(const float* from) {
  return hn::LoadU(floats, from);
}

HWY_INLINE void store(Floats values, float* to) {
  hn::StoreU(values, floats, to);
}

/// Covers `count`, which is at least `lanes`, with vectors of which the last two may overlap.
HWY_INLINE Index overlapped(Index first, Index count) {
  return std::min<Index>(first, count - lanes);
}

HWY_INLINE void copy_square(const float* from, Index from_column, float* to, Index to_row) {
  std::array<Floats, lanes> square;
#pragma GCC unroll 16
  for (Index i = 0; i < lanes; ++i) square[i] = load(from + i * from_column);
  transpose(floats, square);
#pragma GCC unroll 16
  for (Index i = 0; i < lanes; ++i) store(square[i], to + i * to_row);
}

void copy(View from, Index rows, Index columns, float* to, Index to_row) {
  if (columns >= lanes && from.column <= 1) {
    for (Index i = 0; i < rows; ++i, from.values += from.row, to += to_row) {
      for (Index j = 0; j < columns; j += lanes) {
        const Index first = overlapped(j, columns);
        const bool repeats = from.column == 0;
        store(repeats ? hn::Set(floats, *from.values) : load(from.values + first), to + first);
      }
    }
  } else if (columns >= lanes && rows >= lanes && from.row == 1) {
    for (Index j = 0; j < columns; j += lanes) {
      for (Index i = 0; i < rows; i += lanes) {
        const Index row = overlapped(i, rows);
        const Index column = overlapped(j, columns);
        copy_square(from.at(row, column).values, from.column, to + row * to_row + column, to_row);
      }
    }
  } else {
    for (Index i = 0; i < rows; ++i, from.values += from.row, to += to_row) {
      for (Index j = 0; j < columns; ++j) to[j] = from.values[j * from.column];
    }
  }
}

/// NaN stays, as it does in `scalar::max`.
HWY_INLINE Floats relu(Floats values) {
  return hn::IfThenZeroElse(hn::Le(values, hn::Zero(floats)), values);
}

/// One vector's epilogue, but for what `activate_smoothly` does.
HWY_INLINE void finish_vector(Floats sums, const Output& out, Index i, Index j) {
  const Index place = i * out.row + j;
  if (out.bias != nullptr) sums = hn::Add(sums, load(out.bias + j));
  if (out.residual != nullptr) sums = hn::Add(sums, load(out.residual + place));
  store(out.activation == Activation::relu ? relu(sums) : sums, out.values + place);
}

/// Applies the activations that need too many registers to be applied on the way out of them.
HWY_NOINLINE void activate_smoothly(const Output& out, Index rows, Index columns) {
  for (Index i = 0; i < rows; ++i) {
    float* row = out.values + i * out.row;
    if (out.activation == Activation::gelu) {
      for (Index j = 0; j < columns; ++j) row[j] = scalar::gelu(row[j]);
    } else {
      for (Index j = 0; j < columns; ++j) row[j] = scalar::gelu_tanh(row[j]);
    }
  }
}

HWY_INLINE bool is_smooth(Activation activation) {
  return activation == Activation::gelu || activation == Activation::gelu_tanh;
}

HWY_NOINLINE void finish(View sums, Index rows, Index columns, const Output& out) {
  for (Index i = 0; i < rows; ++i) {
    const Output row = out.at(i, 0);
    const float* from = sums.at(i, 0).values;
    Index j = 0;
    for (; j + lanes <= columns; j += lanes) {
      const Floats sum = load(from + j);
      finish_vector(row.adds ? hn::Add(sum, load(row.values + j)) : sum, row, 0, j);
    }
    for (; j < columns; ++j) {
      float sum = row.adds ? from[j] + row.values[j] : from[j];
      if (row.bias != nullptr) sum += row.bias[j];
      if (row.residual != nullptr) sum += row.residual[j];
      row.values[j] = row.activation == Activation::relu ? scalar::max(sum, 0.0F) : sum;
    }
  }
  if (is_smooth(out.activation)) activate_smoothly(out, rows, columns);
}

HWY_NOINLINE void exponentiate(float* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = scalar::exp(values[i]);
}

void soften(const Scores& scores) {
  const auto [values, bias, scale, keys, width, greatest, totals, sums, sum_rows] = scores;
  const Index count = keys * width;
  // The row after the scores takes the factor by which earlier weights shrink.
  for (Index j = 0; j < width; j += lanes) {
    const Floats before = load(greatest + j);
    Floats most = before;
    for (Index i = j; i < count; i += width) {
      Floats score = hn::Mul(load(values + i), hn::Set(floats, scale));
      if (bias != nullptr) score = hn::Add(score, load(bias + i));
      store(score, values + i);
      most = hn::Max(score, most);
    }
    store(most, greatest + j);
    // While every key is masked, the weights must be 0 rather than NaN.
    const Floats shift = hn::IfThenZeroElse(hn::Eq(most, hn::Set(floats, -infinity)), most);
    for (Index i = j; i < count; i += width) store(hn::Sub(load(values + i), shift), values + i);
    store(hn::Sub(before, shift), values + count + j);
  }
  exponentiate(values, count + width);
  for (Index j = 0; j < width; j += lanes) {
    const Floats factor = load(values + count + j);
    Floats sum = hn::Zero(floats);
    for (Index i = j; i < count; i += width) sum = hn::Add(sum, load(values + i));
    store(hn::MulAdd(load(totals + j), factor, sum), totals + j);
    for (Index i = j; i < sum_rows * width; i += width) {
      store(hn::Mul(load(sums + i), factor), sums + i);
    }
  }
}

void normalise(float* sums, const float* totals, Index rows, Index width, bool nan_is_zero) {
  for (Index j = 0; j < width; j += lanes) {
    const Floats total = load(totals + j);
    const Floats factor = hn::Div(hn::Set(floats, 1), total);
    const auto is_sound = hn::Gt(total, hn::Zero(floats));
    for (Index i = j; i < rows * width; i += width) {
      const Floats mean = hn::Mul(load(sums + i), factor);
      store(nan_is_zero ? hn::IfThenElseZero(is_sound, mean) : mean, sums + i);
    }
  }
}
