// Matrix products, convolutions and attention, against loops in float64.
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>
#include <set>

#include "device/open_devices.hpp"
#include "tests/support/devices.hpp"

namespace roost::test {
namespace {

using kernel::Activation;
using kernel::Operand;
using kernel::Slide;
using Index = std::int64_t;
using Values = std::vector<float>;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();
constexpr DType float32 = DType::float32;

Operand dense(Shape shape, DType dtype = float32) {
  kernel::Strides strides(shape.size(), 1);
  for (std::size_t i = shape.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return {dtype, std::move(shape), strides};
}

/// The elements from its first to its last.
Index span_of(const Operand& operand) {
  Index last = 0;
  for (std::size_t i = 0; i < operand.shape.size(); ++i) {
    last += (operand.shape[i] - 1) * operand.strides[i];
  }
  return last + 1;
}

/// The index of the element at `flat` in row-major order.
Shape unravel(Index flat, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t i = shape.size(); i-- > 0; flat /= shape[i]) index[i] = flat % shape[i];
  return index;
}

Index offset(const Operand& operand, const Shape& index) {
  return std::inner_product(index.begin(), index.end(), operand.strides.begin(), Index{0});
}

/// A sum, and the size of its terms, which bounds its rounding error.
struct Sum {
  double value = 0;
  double size = 0;

  void add(double term) {
    value += term;
    size += std::abs(term);
  }
};

double activate(Activation activation, double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case Activation::gelu_tanh: return x / 2 * (1 + std::tanh(inner));
    default: return x;
  }
}

double unit_of(DType dtype) {
  return size_of(dtype) > 2 ? 0 : dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
}

/// A device on which each argument lies between guard bytes, which read as NaN.
class Rig {
 public:
  struct Argument {
    DType dtype;
    Values values;  ///< None if it is absent.
  };

  explicit Rig(const std::string& name)
      : devices_(open_devices({name})), device_(*devices_[0]), scope_(device_) {}

  const kernel::Abilities& abilities() { return device_.compiler().abilities(); }
  kernel::SharedCompiled compile(const kernel::Kernel& kernel) {
    return device_.compiler().compile({&kernel, 1})[0];
  }

  Index pick(Index low, Index high) { return low + random_() % (high - low + 1); }
  bool flip() { return pick(0, 1) == 1; }
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[pick(0, choices.size() - 1)];
  }

  Argument gaussian(DType dtype, Index count) {
    Values values(count);
    std::normal_distribution<float> normal;
    for (float& value : values) value = normal(random_);
    return {dtype, to_values(Tensor(values).as(dtype))};
  }

  kernel::Epilogue epilogue(const std::vector<Activation>& activations) {
    return {flip(), flip(),
            flip() && !activations.empty() ? one_of(activations) : Activation::none};
  }

  /// Gives the argument `out` as the kernel left it.
  Values launch(kernel::Kernel kernel, const std::vector<Argument>& arguments, std::size_t out) {
    std::vector<Guarded> buffers;
    std::vector<void*> pointers;
    for (const auto& [dtype, values] : arguments) {
      const Tensor tensor = Tensor(values).as(dtype);
      const std::size_t shift = flip() ? size_of(dtype) : 0;
      buffers.push_back(guarded(tensor.bytes(), shift));
      device_.upload(buffers.back().data, tensor.data(), tensor.bytes());
      pointers.push_back(values.empty() ? nullptr : buffers.back().data);
      kernel.alignments.push_back(shift == 0 ? 256 : shift);
    }
    const kernel::SharedCompiled compiled = compile(kernel);
    description = compiled->description;
    if (const auto& packing = compiled->packing) {
      const std::array<void*, 2> both{pointers[1],
                                      buffers.emplace_back(guarded(packing->bytes)).data};
      const kernel::Launch pack{&packing->packer, both, nullptr};
      device_.launch({&pack, 1}, nullptr);
      pointers[1] = both[1];
      if (packing->unpack) check_unpacking(*packing, both[1], arguments[1]);
    }
    void* workspace = buffers.emplace_back(guarded(compiled->workspace_bytes)).data;
    const kernel::Launch launch{&compiled, pointers, workspace};
    device_.launch({&launch, 1}, nullptr);

    Tensor result(arguments[out].dtype, {static_cast<Index>(arguments[out].values.size())});
    device_.download(result.data(), pointers[out], result.bytes());
    for (const Guarded& buffer : buffers) {
      std::string guards(2 * guard_bytes, 0);
      device_.download(guards.data(), buffer.data - guard_bytes, guard_bytes);
      device_.download(guards.data() + guard_bytes, buffer.data + buffer.bytes, guard_bytes);
      device_.wait();
      BOOST_REQUIRE(guards == std::string(2 * guard_bytes, '\xff'));
    }
    return to_values(result);
  }

  std::string description;

 private:
  static constexpr std::size_t guard_bytes = 512;

  struct Guarded {
    Buffer buffer;
    std::byte* data;
    std::size_t bytes;
  };

  static Values to_values(const Tensor& tensor) {
    const Tensor wide = tensor.as(float32);
    return {wide.values<float>().begin(), wide.values<float>().end()};
  }

  /// Each element must go back to its own place, and none to the gaps between rows.
  void check_unpacking(const kernel::Compiled::Packing& packing, const void* data,
                       const Argument& operand) {
    std::vector<std::byte> packed(packing.bytes);
    device_.download(packed.data(), data, packed.size());
    device_.wait();
    Tensor back = Tensor(operand.values).as(operand.dtype);
    packing.unpack(packed.data(), back.data());
    BOOST_REQUIRE(to_values(back) == operand.values);
  }

  Guarded guarded(std::size_t bytes, std::size_t shift = 0) {
    const std::string poison(bytes + shift + 2 * guard_bytes, '\xff');
    Buffer buffer = device_.pool().allocate(poison.size());
    device_.upload(buffer.data(), poison.data(), poison.size());
    std::byte* data = buffer.data() + guard_bytes + shift;
    return {std::move(buffer), data, bytes};
  }

  std::vector<std::unique_ptr<Device>> devices_;
  Device& device_;
  Device::Scope scope_;
  std::mt19937_64 random_{2027};
};

using Operands = std::vector<Rig::Argument>;

void expect_near(float got, double wanted, double tolerance, Index place, const Rig& rig) {
  if (std::isnan(wanted) ? std::isnan(got) : got == wanted) return;
  if (std::isfinite(wanted) && std::abs(got - wanted) <= tolerance) return;
  BOOST_FAIL(rig.description << ": element " << place << " is " << got << ", not " << wanted);
}

Operands operands_for(Rig& rig, const Operand& a, const Operand& b, const Operand& out,
                      kernel::Epilogue epilogue) {
  return {rig.gaussian(a.dtype, span_of(a)),
          rig.gaussian(b.dtype, span_of(b)),
          {out.dtype, Values(span_of(out), 77)},
          rig.gaussian(out.dtype, epilogue.has_bias ? out.shape.back() : 0),
          rig.gaussian(out.dtype, epilogue.has_residual ? span_of(out) : 0)};
}

/// `product(index)` is an element's sum before the epilogue. A large result is sampled.
template <class Work, class Product>
void check_product(Rig& rig, const Work& work, const Operands& operands, Product product) {
  const Values got = rig.launch({work}, operands, 2);
  BOOST_REQUIRE(std::ranges::count(got, 77) < 2 + 0.01 * got.size() * (work.out.dtype != float32));
  const Index count = got.size();
  for (Index place = count - 1; place >= 0; place -= rig.pick(1, 1 + count / 300)) {
    Sum sum = product(unravel(place, work.out.shape));
    if (work.epilogue.has_bias) sum.add(operands[3].values[place % work.out.shape.back()]);
    if (work.epilogue.has_residual) sum.add(operands[4].values[place]);
    const double wanted = activate(work.epilogue.activation, sum.value);
    const double tolerance = 1e-6 * (sum.size + 1) + unit_of(work.out.dtype) * std::abs(wanted);
    expect_near(got[place], wanted, std::isfinite(tolerance) ? tolerance : 0, place, rig);
  }
}

void check(Rig& rig, const kernel::Matmul& matmul, const Operands& operands) {
  BOOST_TEST_INFO_SCOPE(to_string(matmul.a.shape) << " by " << to_string(matmul.b.shape));
  const std::size_t last = matmul.out.shape.size() - 1;
  check_product(rig, matmul, operands, [&](const Shape& index) {
    Shape row = index;
    Shape column = index;
    row[last] = column[last - 1] = 0;
    const float* a = &operands[0].values[offset(matmul.a, row)];
    const float* b = &operands[1].values[offset(matmul.b, column)];
    Sum sum;
    for (Index k = matmul.a.shape[last], i = matmul.a.strides[last], j = matmul.b.strides[last - 1];
         k-- > 0;) {
      sum.add(double{a[k * i]} * b[k * j]);
    }
    return sum;
  });
}

/// Perhaps transposed, with gaps between its rows, and repeated along batch axes.
Operand random_matrix(Rig& rig, DType dtype, Shape batch, Index rows, Index columns, bool repeats) {
  const Index gap = rig.flip() ? 0 : rig.pick(1, 5);
  Operand matrix = rig.flip() ? Operand{dtype, {rows, columns}, {columns + gap, 1}}
                              : Operand{dtype, {rows, columns}, {1, rows + gap}};
  for (; !batch.empty(); batch.pop_back()) {
    const Index stride = repeats || rig.pick(0, 3) == 0 ? 0 : span_of(matrix) + gap;
    matrix.shape.insert(matrix.shape.begin(), batch.back());
    matrix.strides.insert(matrix.strides.begin(), stride);
  }
  return matrix;
}

void check_random_matmul(Rig& rig, const Shape& batch, Index m, Index n, Index k) {
  const DType dtype = rig.flip() ? float32 : rig.one_of(rig.abilities().matmul);
  const bool is_stored = rig.flip();
  Shape shape = batch;
  shape.insert(shape.end(), {m, n});
  const kernel::Matmul matmul{random_matrix(rig, dtype, batch, m, k, false),
                              random_matrix(rig, dtype, batch, k, n, is_stored),
                              dense(shape, rig.flip() || size_of(dtype) > 2 ? dtype : float32),
                              rig.epilogue(rig.abilities().matmul_activations), is_stored};
  check(rig, matmul, operands_for(rig, matmul.a, matmul.b, matmul.out, matmul.epilogue));
}

kernel::Conv conv_of(Shape x, Index filters, std::vector<Slide> slides, Index groups = 1,
                     DType dtype = float32) {
  Shape w{filters};
  Shape out{x[0]};
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    x[i + 1] = std::max(x[i + 1], slide.reach() - slide.before - slide.after);
    w.push_back(slide.size);
    out.push_back((x[i + 1] + slide.before + slide.after - slide.reach()) / slide.stride + 1);
  }
  w.push_back(x.back() / groups);
  out.push_back(filters);
  return {dense(x, dtype), dense(w, dtype), dense(out, dtype), std::move(slides), groups};
}

void check(Rig& rig, const kernel::Conv& conv, const Operands& operands) {
  BOOST_TEST_INFO_SCOPE(to_string(conv.x.shape) << " by " << to_string(conv.w.shape));
  const Index channels = conv.w.shape.back();
  const Index taps = conv.w.strides[0] / channels;
  check_product(rig, conv, operands, [&](const Shape& index) {
    const Index filter = index.back();
    Sum sum;
    for (Index tap = 0; tap < taps; ++tap) {
      Index start =
          index[0] * conv.x.strides[0] + filter / (conv.w.shape[0] / conv.groups) * channels;
      bool is_inside = true;
      for (std::size_t axis = 1; axis <= conv.slides.size(); ++axis) {
        const Slide& slide = conv.slides[axis - 1];
        const Index along = tap * channels / conv.w.strides[axis] % slide.size;
        const Index position = index[axis] * slide.stride + along * slide.dilation - slide.before;
        is_inside &= position >= 0 && position < conv.x.shape[axis];
        start += position * conv.x.strides[axis];
      }
      if (!is_inside) continue;
      const float* x = &operands[0].values[start];
      const float* w = &operands[1].values[(filter * taps + tap) * channels];
      for (Index c = 0; c < channels; ++c) sum.add(double{x[c]} * w[c]);
    }
    return sum;
  });
}

void check_with_random_values(Rig& rig, kernel::Conv conv) {
  conv.epilogue = rig.epilogue(rig.abilities().conv_activations);
  check(rig, conv, operands_for(rig, conv.x, conv.w, conv.out, conv.epilogue));
}

void check_random_conv(Rig& rig, Index channels, Index filters, Index groups) {
  std::vector<Slide> slides(rig.pick(1, 3));
  Shape x{rig.pick(1, 2)};
  for (Slide& slide : slides) {
    slide = {rig.pick(1, 4), rig.flip() ? 1 : rig.pick(2, 3), rig.flip() ? 1 : rig.pick(1, 3),
             rig.flip() ? 0 : rig.pick(1, 5), rig.flip() ? 0 : rig.pick(1, 5)};
    x.push_back(rig.pick(1, &slide == &slides.back() ? 120 / slides.size() / slides.size() : 5));
  }
  x.push_back(channels * groups);
  kernel::Conv conv =
      conv_of(x, filters * groups, slides, groups, rig.one_of(rig.abilities().conv));
  conv.w_is_stored = rig.flip();
  check_with_random_values(rig, conv);
}

void check(Rig& rig, const kernel::Attention& attention, const Operands& operands) {
  const auto& [q, k, v, out, bias, scale, nan_is_zero, allow_tf32] = attention;
  BOOST_TEST_INFO_SCOPE(to_string(q.shape) << " to " << to_string(v.shape));
  const Values got = rig.launch({attention}, operands, 3);
  const Shape rows(q.shape.begin(), q.shape.end() - 1);
  const Index count = rows[0] * rows[1] * rows[2];
  for (Index row = count - 1; row >= 0; row -= rig.pick(1, 1 + count / 20)) {
    Shape at = unravel(row, rows);
    const float* query = &operands[0].values[offset(q, at)];
    std::vector<double> weights(k.shape[2]);
    for (Index key = 0; key < k.shape[2]; ++key) {
      const float* values = &operands[1].values[offset(k, {at[0], at[1], key})];
      weights[key] = scale * std::inner_product(query, query + q.shape[3], values, 0.0);
      if (bias) weights[key] += operands[4].values[offset(*bias, at) + key * bias->strides[3]];
    }
    const double greatest = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - greatest);
    const float* values = &operands[2].values[offset(v, {at[0], at[1]})];
    for (Index e = 0, place = offset(out, at); e < v.shape[3]; ++e, ++place) {
      double sum = 0;
      for (Index key = 0; key < k.shape[2]; ++key) {
        sum += weights[key] * values[key * v.strides[2] + e];
      }
      const double wanted = nan_is_zero && std::isnan(total) ? 0 : sum / total;
      expect_near(got[place], wanted, 1e-5 + 4 * unit_of(out.dtype), place, rig);
    }
  }
}

Operands operands_for(Rig& rig, const kernel::Attention& attention) {
  const DType dtype = attention.q.dtype;
  return {rig.gaussian(dtype, span_of(attention.q)),
          rig.gaussian(dtype, span_of(attention.k)),
          rig.gaussian(dtype, span_of(attention.v)),
          {dtype, Values(span_of(attention.out), 77)},
          rig.gaussian(dtype, attention.bias ? span_of(*attention.bias) : 0)};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(products)

ON_EVERY_DEVICE(matrix_products_of_any_layout_are_right) {
  Rig rig(device);
  for (int round = 0; round < 80; ++round) {
    Shape batch(rig.pick(0, 2));
    for (Index& size : batch) size = rig.pick(1, 3);
    const auto size = [&] { return rig.pick(1, rig.one_of<Index>({1, 13, 13, 70})); };
    const Shape sizes{size(), size(), size()};
    check_random_matmul(rig, batch, sizes[0], sizes[1], sizes[2]);
  }
}

ON_EVERY_DEVICE(skinny_deep_and_large_products_are_right) {
  Rig rig(device);
  const std::vector<Shape> sizes{{1, 700, 45},   {10, 1100, 40}, {600, 1, 64},
                                 {500, 10, 33},  {3, 5, 4100},   {14, 70, 1030},
                                 {260, 130, 20}, {1, 1, 6150},   {1600, 70, 20}};
  for (const Shape& size : sizes) {
    for (int round = 0; round < 5; ++round) check_random_matmul(rig, {}, size[0], size[1], size[2]);
  }
}

ON_EVERY_DEVICE(nan_and_infinity_pass_through_an_epilogue) {
  Rig rig(device);
  const auto& activations = rig.abilities().matmul_activations;
  const bool has_relu = std::ranges::count(activations, Activation::relu) != 0;
  for (const Index n : {5, 64}) {
    const kernel::Matmul matmul{dense({4, 20}),
                                dense({20, n}),
                                dense({4, n}),
                                {true, false, has_relu ? Activation::relu : Activation::none}};
    Operands operands = operands_for(rig, matmul.a, matmul.b, matmul.out, matmul.epilogue);
    operands[0].values[3] = nan;
    operands[0].values[25] = infinity;
    check(rig, matmul, operands);
  }
}

ON_EVERY_DEVICE(convolutions_of_any_geometry_are_right) {
  Rig rig(device);
  for (int round = 0; round < 50; ++round) {
    const Index channels = rig.one_of<Index>({1, 3, 8, 19});
    const Index filters = rig.one_of<Index>({1, 2, 16, 21, 70});
    check_random_conv(rig, channels, filters, filters < 70 && rig.flip() ? 3 : 1);
  }
  check_with_random_values(rig, conv_of({2, 5, 6, 150}, 20, {{3, 2, 1, 1, 1}, {3, 1, 1, 1, 1}}));
  check_with_random_values(rig, conv_of({2, 9, 9, 40}, 80, {{}, {}}, 2));
}

ON_EVERY_DEVICE(depthwise_and_narrow_groups_are_right) {
  Rig rig(device);
  for (int round = 0; round < 40; ++round) {
    check_random_conv(rig, 1, 1, rig.one_of<Index>({1, 3, 8, 16, 24, 37}));
  }
  for (int round = 0; round < 16; ++round) {
    const Index group = 2 << round % 4;
    check_random_conv(rig, group, group, rig.pick(2, 5));
  }
  check_with_random_values(rig, conv_of({1, 70, 300, 1}, 1, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}));
}

ON_EVERY_DEVICE(stored_3_by_3_filters_are_right_at_every_edge) {
  Rig rig(device);
  for (int round = 0; round < 16; ++round) {
    const auto slide = [&] { return Slide{3, 1, 1, rig.pick(0, 4), rig.pick(0, 2)}; };
    const Shape x{rig.pick(1, 3), rig.pick(1, 12), rig.pick(1, 12), 16 * rig.pick(1, 9)};
    const Index filters = 16 * rig.pick(1, 6);
    kernel::Conv conv = conv_of(x, filters, {slide(), slide()});
    conv.w_is_stored = true;
    check_with_random_values(rig, conv);
  }
}

ON_EVERY_DEVICE(an_extreme_pixel_reaches_only_the_windows_that_hold_it) {
  Rig rig(device);
  for (int round = 0; round < 6; ++round) {
    // The filters of few tiles and those of many are kept in different forms.
    const Index images = round < 3 ? 1 : 7;
    const float extreme = std::array{1e30F, infinity, nan}[round % 3];
    kernel::Conv conv = conv_of({images, 5, 5, 16}, 16, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}});
    conv.w_is_stored = true;
    Operands operands = operands_for(rig, conv.x, conv.w, conv.out, {});
    // With weights of one size, the extreme term is a measure of the rounding.
    for (float& weight : operands[1].values)
      weight = std::copysign(1 + weight * weight / 9, weight);
    operands[0].values[offset(conv.x, {0, 1, 2, 3})] = extreme;
    check(rig, conv, operands);
  }
}

BOOST_AUTO_TEST_CASE(all_batch_sizes_share_their_packed_weights) {
  Rig rig("cpu:0");
  std::set<std::string> layouts;
  for (const Index size : {1, 7, 300}) {
    const kernel::Matmul matmul{dense({size, 96}), dense({96, 80}), dense({size, 80}), {}, true};
    layouts.insert(rig.compile({matmul})->packing.value().layout);
    for (const Index stride : {1, 2}) {
      kernel::Conv conv = conv_of({size, size, 9, 32}, 32, {{3, stride}, {3, stride}});
      conv.w_is_stored = true;
      layouts.insert(rig.compile({conv})->packing.value().layout);
    }
  }
  BOOST_TEST(layouts.size() == 3);
}

ON_EVERY_DEVICE(attention_of_any_layout_is_right) {
  Rig rig(device);
  if (rig.abilities().attention.empty()) return;
  for (int round = 0; round < 25; ++round) {
    const DType dtype = rig.one_of(rig.abilities().attention);
    const auto size = [&](Index most) { return rig.pick(1, rig.one_of<Index>({2, 20, most})); };
    const Shape sizes{rig.pick(1, 2), rig.pick(1, 3), size(140), size(200), size(64), size(64)};
    // As a model has them: with the heads side by side in a row, or one after another.
    const auto heads = [&](Index rows, Index width) {
      if (rig.flip()) return dense({sizes[0], sizes[1], rows, width}, dtype);
      Operand operand = dense({sizes[0], rows, sizes[1], width}, dtype);
      std::swap(operand.shape[1], operand.shape[2]);
      std::swap(operand.strides[1], operand.strides[2]);
      return operand;
    };
    const auto [m, n, d, e] = std::tie(sizes[2], sizes[3], sizes[4], sizes[5]);
    kernel::Attention attention{heads(m, d), heads(n, d), heads(n, e), heads(m, e)};
    attention.scale = 1 / std::sqrt(d);
    if (rig.flip()) attention.k.strides[1] = attention.v.strides[1] = 0;
    if (rig.pick(0, 3) != 0) {
      attention.bias = random_matrix(rig, dtype, {sizes[0], sizes[1]}, m, n, false);
      if (rig.flip()) attention.bias->strides[rig.pick(2, 3)] = 0;
    }
    check(rig, attention, operands_for(rig, attention));
  }
}

ON_EVERY_DEVICE(masked_and_nan_scores_act_as_in_a_softmax) {
  Rig rig(device);
  if (rig.abilities().attention.empty()) return;
  constexpr Index n = 150;
  for (const bool nan_is_zero : {false, true}) {
    const Operand rows = dense({1, 1, 6, 8});
    const Operand keys = dense({1, 1, n, 8});
    const kernel::Attention attention{rows, keys, keys, rows, dense({1, 1, 6, n}), 1, nan_is_zero};
    Operands operands = operands_for(rig, attention);
    float* bias = operands[4].values.data();
    std::fill_n(bias, 2 * n - 3, -infinity);
    std::fill_n(bias + 2 * n, n, std::numeric_limits<float>::lowest());
    bias[3 * n + 7] = nan;
    bias[4 * n + 100] = infinity;
    check(rig, attention, operands);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace roost::test
