// What Resize and the sampling operators share.
#include "graph/ops/interpolation.hpp"

#include "graph/ops/common.hpp"

namespace roost::graph::ops {

Val linear_weight(Val distance) {
  return maximum(1 - map(Op::abs, distance), 0);
}

Val cubic_weight(Val distance, double a) {
  const Val d = map(Op::abs, distance);
  const Val near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Val far = (((d - 5) * d + 8) * d - 4) * a;
  return where(d <= 1, near, where(d < 2, far, 0));
}

Val place_inside(Val place, std::int64_t extent) {
  return clamp(cast(clamp(place, 0, extent), DType::int64), 0, extent - 1);
}

Taps linear_taps(Val point, std::int64_t extent) {
  const Val low = map(Op::floor, point);
  const Val high = low + 1;
  Taps taps;
  for (const Val place : {low, high}) {
    const Val is_outside = (place < 0) | (place >= extent);
    taps.push_back(
        {place_inside(place, extent), where(is_outside, 0, linear_weight(point - place))});
  }
  return taps;
}

Val blend(Val x, const std::vector<Subscript>& leading, const std::vector<Taps>& axes,
          const Shape& shape) {
  constexpr std::int64_t most_samples = 256;
  std::int64_t samples = 1;
  for (const Taps& taps : axes) samples = times(samples, std::ssize(taps));
  if (samples > most_samples) unsupported("cannot interpolate in {} dimensions", axes.size());
  Val total;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    std::vector<Subscript> subscripts = leading;
    Val weight = x.builder().number(1, x.dtype());
    std::size_t digits = sample;
    for (const Taps& taps : axes) {
      const Tap& tap = taps[digits % taps.size()];
      digits /= taps.size();
      subscripts.emplace_back(tap.place);
      weight = weight * cast(tap.weight, x.dtype());
    }
    // An infinity that has no weight must not become NaN.
    const Val term = where(equal(weight, 0), 0, gather(x, subscripts, shape) * weight);
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace roost::graph::ops
