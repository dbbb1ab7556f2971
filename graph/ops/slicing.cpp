// Operators that cut, join and pad.
#include <algorithm>

#include "graph/ops/common.hpp"

namespace roost::graph::ops {
namespace {

Results lower_concat(Call& c) {
  return concat(c.all(), c.opset < 4 ? c.integer("axis", 1) : c.need<std::int64_t>("axis"));
}

Ints split_sizes(Call& c, std::int64_t extent) {
  const auto parts = static_cast<std::int64_t>(c.outputs());
  if (parts == 0 || c.integer("num_outputs", parts) != parts) {
    invalid("num_outputs must be the number of outputs, {}", parts);
  }
  if (std::optional<Ints> sizes = c.ints("split", 1); sizes && !sizes->empty()) {
    std::int64_t total = 0;
    for (const std::int64_t size : *sizes) total = plus(total, size);
    if (std::ssize(*sizes) != parts || total != extent) {
      invalid("{} sizes that add up to {} do not split {} elements into {} outputs", sizes->size(),
              total, extent, parts);
    }
    return std::move(*sizes);
  }
  if (c.opset < 18) exact_quotient("elements", extent, parts);
  const std::int64_t most = ceil_div(extent, parts);
  Ints sizes;
  for (std::int64_t left = extent; std::ssize(sizes) < parts; left -= sizes.back()) {
    sizes.push_back(std::min(most, left));
  }
  return sizes;
}

Results split(Call& c) {
  const Val x = c[0];
  const int axis = x.axis(c.integer("axis", 0));
  Vals parts;
  std::int64_t start = 0;
  for (const std::int64_t size : split_sizes(c, x.extent(axis))) {
    parts.push_back(slice(x, axis, size == 0 ? 0 : start, size));
    start += size;
  }
  return parts;
}

Val slice_axis(Val x, std::int64_t axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) invalid("a step is 0");
  const std::int64_t extent = x.extent(axis);
  if (extent == 0) return x;
  if (start < 0) start += extent;
  if (end < 0) end += extent;
  step = std::clamp(step, -extent, extent);
  const std::int64_t last = step > 0 ? extent : extent - 1;
  start = std::clamp<std::int64_t>(start, 0, last);
  end = std::clamp<std::int64_t>(end, step > 0 ? 0 : -1, last);
  const std::int64_t span = step > 0 ? end - start : start - end;
  if (span <= 0) return slice(x, axis, 0, 0);
  return slice(x, axis, start, ceil_div(span, std::abs(step)), step);
}

Results lower_slice(Call& c) {
  Val x = c[0];
  const std::optional<Ints> starts = c.ints("starts", 1);
  const std::optional<Ints> ends = c.ints("ends", 2);
  if (!starts || !ends) invalid("starts and ends are needed");
  const std::size_t count = starts->size();
  const Ints axes = distinct_axes(c.ints("axes", 3).value_or(sequence(0, count)), x.rank());
  const Ints steps = c.ints("steps", 4).value_or(Ints(count, 1));
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    invalid("starts, ends, axes and steps must have one length");
  }
  for (std::size_t i = 0; i < count; ++i) {
    x = slice_axis(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  }
  return x;
}

struct Margins {
  int axis;
  std::int64_t before, after;
};

/// The axis between views of its own elements, or else one gather where those would not reach.
Vals with_margins(Val x, const Margins& margins, std::string_view mode) {
  const auto [axis, before, after] = margins;
  const std::int64_t extent = x.extent(axis);
  if (extent == 0) invalid("axis {} has no elements to pad with", axis);
  if (mode == "edge" || extent == 1) {
    return {slice(x, axis, 0, before, 0), x, slice(x, axis, extent - 1, after, 0)};
  }
  if (std::max(before, after) < extent) {
    if (mode == "wrap")
      return {slice(x, axis, extent - before, before), x, slice(x, axis, 0, after)};
    return {slice(x, axis, before, before, -1), x, slice(x, axis, extent - 2, after, -1)};
  }
  const Val places = x.builder().iota(plus(plus(extent, before), after)) - before;
  if (mode == "wrap") return {take(x, modulo(places, extent), axis)};
  const std::int64_t period = times(extent - 1, 2);
  const Val phase = modulo(places, period);
  return {take(x, minimum(phase, period - phase), axis)};
}

/// Each part is extended along the last few axes by itself, so that its elements are copied once.
Val extend(Val x, std::span<const Margins> margins, std::string_view mode) {
  constexpr std::size_t most_at_once = 3;
  if (margins.empty()) return x;
  Vals parts = with_margins(x, margins[0], mode);
  const auto rest = margins.subspan(1);
  if (margins.size() > most_at_once) return extend(concat(parts, margins[0].axis), rest, mode);
  for (Val& part : parts) part = extend(part, rest, mode);
  return concat(parts, margins[0].axis);
}

Results lower_pad(Call& c) {
  if (c.opset < 2) unsupported("Pad needs opset 2 or later");
  Val x = c[0];
  const std::string_view mode = choice(c, "mode", {"constant", "reflect", "edge", "wrap"});
  const Ints pads = c.ints("pads", 1).value_or(Ints{});
  const Ints axes = distinct_axes(c.ints("axes", 3).value_or(sequence(0, x.rank())), x.rank());
  if (pads.size() != 2 * axes.size()) {
    invalid("pads needs {} values, not {}", 2 * axes.size(), pads.size());
  }
  const Val fill = c.has(2) && c[2].size() != 0 ? scalar_like(c[2], x)
                                                : c.b.number(c.number("value", 0), x.dtype());
  std::vector<Margins> margins;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t before = pads[i];
    const std::int64_t after = pads[i + axes.size()];
    // The other modes add their margins after any negative amount has been cut.
    Margins later{static_cast<int>(axes[i]), 0, 0};
    if (mode != "constant" && std::max(before, after) > 0) {
      later.before = std::max<std::int64_t>(before, 0);
      later.after = std::max<std::int64_t>(after, 0);
      margins.push_back(later);
    }
    x = pad_axis(x, axes[i], before - later.before, after - later.after, fill);
  }
  return extend(x, margins, mode);
}

Results center_crop_pad(Call& c) {
  Val x = c[0];
  const Ints sizes = known_ints(c[1]);
  const Ints axes = distinct_axes(c.find<Ints>("axes").value_or(sequence(0, x.rank())), x.rank());
  if (sizes.size() != axes.size()) invalid("{} sizes for {} axes", sizes.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t more = bounded("a size", sizes[i], 0) - x.extent(axes[i]);
    x = pad_axis(x, axes[i], more / 2, more - more / 2, c.b.number(0, x.dtype()));
  }
  return x;
}

Results triangle(Call& c) {
  const Val x = with_least_rank("the input", c[0], 2);
  const Val diagonal = c.b.iota(x.extent(-1)) - unsqueeze(c.b.iota(x.extent(-2)), 1);
  const Val k = c.has(1) ? scalar_like(as_indices(c[1]), diagonal) : c.b.integer(0);
  return where(flag(c, "upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

constexpr auto table = std::to_array<Operator>({
    {"CenterCropPad", center_crop_pad, 2},
    {"Concat", lower_concat},
    {"Pad", lower_pad, 4},
    {"Slice", lower_slice, 5},
    {"Split", split, 2},
    {"Trilu", triangle, 2},
});

}  // namespace

Table slicing_operators() {
  return table;
}

}  // namespace roost::graph::ops
