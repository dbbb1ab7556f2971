// Seeded random chains of window operators, with a tile that makes them roll.
#include "tests/support/window_chains.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace roost::test {
namespace {

using Index = std::int64_t;
using Ints = std::vector<Index>;

struct Image {
  GraphValue value;
  Shape shape;
};

class Generator {
 public:
  explicit Generator(std::uint64_t seed)
      : random_(seed), rank_(draw(0, 2) == 0 ? 3 : 4), is_last_(draw(0, 3) == 0) {}

  WindowChains run(int count) && {
    for (int i = 0; i < count; ++i) {
      Image x = pool(input(), false);
      for (Index steps = draw(1, 5); steps > 0; --steps) x = step(x);
      g_.output(fmt::format("y{}", i), is_last_ ? move_channels(x.value, true) : x.value);
    }
    for (int axis = 0; axis < rank_; ++axis) {
      const Index most = rank_ == 3 ? 90 : 9;
      chains_.options.settings.tile.push_back(draw(0, 2) == 0 ? 1000 : draw(1, most));
    }
    chains_.graph = GraphSpec(g_);
    return std::move(chains_);
  }

 private:
  Index draw(Index low, Index high) {
    return low + static_cast<Index>(random_() % (high - low + 1));
  }

  Tensor reals(const Shape& shape, float most) {
    Tensor tensor(DType::float32, shape);
    for (float& value : tensor.values<float>()) value = most * draw(-1000, 1000) / 1000;
    return tensor;
  }

  GraphValue move_channels(const GraphValue& x, bool to_last) {
    const Ints order = rank_ == 3 ? Ints{0, 2, 1} : to_last ? Ints{0, 2, 3, 1} : Ints{0, 3, 1, 2};
    return g_.op("Transpose", {x}, {{"perm", order}});
  }

  GraphValue feed(const Tensor& data) {
    const std::string name = fmt::format("x{}", chains_.inputs.size());
    chains_.inputs.push_back({name, data});
    return g_.input(name, DType::float32);
  }

  Image input() {
    Shape shape{draw(1, 2), draw(0, 7) == 0 ? 18 : draw(1, 4)};
    shape.push_back(rank_ == 3 ? draw(1, 1500) : draw(1, shape[1] > 4 ? 12 : 70));
    if (rank_ == 4)
      shape.push_back(draw(0, 5) == 0 && shape[2] < 20 ? draw(260, 400) : draw(1, 40));
    Shape given = shape;
    if (is_last_) std::rotate(given.begin() + 1, given.begin() + 2, given.end());
    Tensor data = reals(given, 1);
    for (const float odd : {NAN, INFINITY, -INFINITY}) {
      if (draw(0, 2) == 0) data.values<float>()[draw(0, data.size() - 1)] = odd;
    }
    const GraphValue x = feed(data);
    return {is_last_ ? move_channels(x, false) : x, shape};
  }

  /// Draws a window, and applies it to `shape`.
  Attributes slide(Shape& shape, Ints& sizes, bool keeps_shape) {
    Ints strides;
    Ints dilations;
    Ints pads(2 * (rank_ - 2));
    for (int i = 0; i < rank_ - 2; ++i) {
      Index& extent = shape[i + 2];
      const Index dilation = dilations.emplace_back(draw(0, 2) == 0 ? draw(2, 3) : 1);
      const Index size =
          sizes.emplace_back(draw(1, std::min<Index>(4, 1 + (extent - 1) / dilation)));
      const Index stride = strides.emplace_back(keeps_shape || draw(0, 2) > 0 ? 1 : draw(2, 4));
      const Index overhang = (size - 1) * dilation;
      const Index before = pads[i] = draw(0, overhang);
      const Index after = pads[i + rank_ - 2] = keeps_shape ? overhang - before : draw(0, overhang);
      extent = (extent + before + after - overhang - 1) / stride + 1;
    }
    return {
        {"kernel_shape", sizes}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Image pool(Image x, bool keeps_shape) {
    Ints sizes;
    Attributes attributes = slide(x.shape, sizes, keeps_shape);
    if (draw(0, 1) == 0) return {g_.op("MaxPool", {x.value}, attributes), x.shape};
    attributes.push_back({"count_include_pad", draw(0, 1)});
    return {g_.op("AveragePool", {x.value}, attributes), x.shape};
  }

  Image convolve(Image x, bool keeps_shape) {
    const Index channels = x.shape[1];
    const Index groups = draw(0, 1) == 0 ? channels : channels % 2 == 0 ? draw(1, 2) : 1;
    if (!keeps_shape) x.shape[1] = groups * draw(1, groups > 2 ? 2 : 7);
    Ints filters;
    Attributes attributes = slide(x.shape, filters, keeps_shape);
    attributes.push_back({"group", groups});
    filters.insert(filters.begin(), {x.shape[1], channels / groups});
    const Operands operands{x.value, feed(reals(filters, 0.4F)), feed(reals({x.shape[1]}, 1))};
    const GraphValue y = g_.op("Conv", operands, attributes);
    return {draw(0, 2) == 0 ? g_.op("Relu", {y}) : y, x.shape};
  }

  Image window(const Image& x, bool keeps_shape) {
    return draw(0, 1) == 0 ? pool(x, keeps_shape) : convolve(x, keeps_shape);
  }

  Image upsample(Image x) {
    for (int axis = 2; axis < rank_; ++axis) x.shape[axis] *= x.shape[axis] < 100 ? draw(1, 3) : 1;
    return {g_.op("Resize", {x.value, std::nullopt, std::nullopt, x.shape}), x.shape};
  }

  /// Negative padding crops.
  Image pad(Image x) {
    Ints pads(2 * rank_);
    for (int axis = 2; axis < rank_; ++axis) {
      for (const int side : {axis, axis + rank_}) {
        x.shape[axis] += pads[side] = draw(x.shape[axis] > 6 ? -2 : 0, 3);
      }
    }
    return {g_.op("Pad", {x.value, pads, reals({}, 2)}), x.shape};
  }

  /// A branch that is halved and doubled again rejoins one that is not.
  Image hourglass(const Image& x) {
    const Ints twos(rank_ - 2, 2);
    Image small = x;
    Shape doubled = x.shape;
    Ints crop(2 * rank_);
    for (int axis = 2; axis < rank_; ++axis) {
      doubled[axis] = 2 * (small.shape[axis] = (x.shape[axis] + 1) / 2);
      crop[axis + rank_] = x.shape[axis] - doubled[axis];
    }
    small.value =
        g_.op("MaxPool", {x.value},
              {{"kernel_shape", twos}, {"strides", twos}, {"auto_pad", std::string("SAME_UPPER")}});
    const GraphValue large =
        g_.op("Resize", {window(small, true).value, std::nullopt, std::nullopt, doubled});
    return {g_.op("Pad", {large, crop}) - x.value, x.shape};
  }

  Image step(Image x) {
    Shape thin(rank_, 1);
    const Index axis = draw(0, rank_ - 1);
    thin[axis] = x.shape[axis];
    switch (draw(0, 10)) {
      case 0: return {g_.op(draw(0, 1) == 0 ? "Relu" : "LeakyRelu", {x.value}), x.shape};
      case 1: return {g_.op("Tanh", {x.value - feed(reals(thin, 1))}), x.shape};
      case 2: return {window(window(x, true), true).value + x.value, x.shape};
      case 3: {
        const GraphValue left = window(x, true).value;
        return {g_.op("Max", {left, window(x, true).value}), x.shape};
      }
      case 4: {
        const GraphValue both = g_.op("Concat", {window(x, true).value, x.value}, {{"axis", 1}});
        x.shape[1] *= 2;
        return {both, x.shape};
      }
      case 5: return upsample(x);
      case 6: return pad(x);
      case 7: return hourglass(x);
      default: return window(x, false);
    }
  }

  std::mt19937_64 random_;
  int rank_;
  /// Whether inputs and outputs have their channels last.
  bool is_last_;
  Graph g_{20};
  WindowChains chains_;
};

}  // namespace

WindowChains random_window_chains(std::uint64_t seed, int count) {
  return Generator(seed).run(count);
}

std::string window_difference(const Tensor& got, const Tensor& wanted) {
  if (got.shape() != wanted.shape()) return "the shape is " + to_string(got.shape());
  const float* ours = got.values<float>().data();
  const float* theirs = wanted.values<float>().data();
  for (Index i = 0, end = got.size(); i < end; ++i) {
    const bool agrees = std::isnan(theirs[i]) ? std::isnan(ours[i])
                        : std::isinf(theirs[i])
                            ? ours[i] == theirs[i]
                            : std::abs(ours[i] - theirs[i]) <= 1e-4 * (1 + std::abs(theirs[i]));
    if (!agrees) return fmt::format("element {} is {}, not {}", i, ours[i], theirs[i]);
  }
  return "";
}

}  // namespace roost::test
