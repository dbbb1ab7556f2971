// The plain definitions of windows, products and convolutions, for whatever no library takes.
#include <algorithm>
#include <numeric>

#include "core/convert.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/rewrite.hpp"

namespace roost::graph {
namespace {

Ints axes_from(int first, int end) {
  Ints axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Val plain_window(const Definition& value, Val x) {
  const auto& [op, slides] = *value.as<prim::Window>();
  const Val windows = unfold(x, slides, x.builder().identity(op, x.dtype()));
  return reshape(reduce(op, windows, axes_from(x.rank(), windows.rank())), value.shape);
}

Val plain_matmul(const Definition& value, Val a, Val b) {
  return reshape(reduce(Op::add, unsqueeze(a, -1) * unsqueeze(b, -3), {-2}), value.shape);
}

Val plain_conv(const Definition& value, Val x, Val w) {
  const prim::Conv& conv = *value.as<prim::Conv>();
  const int space = static_cast<int>(conv.slides.size());
  std::vector<Slide> slides(2);
  slides.insert(slides.end(), conv.slides.begin(), conv.slides.end());
  // Both become [batch, groups, filters, channels, space..., window...].
  Shape inputs{x.extent(0), conv.groups, 1, w.extent(1)};
  Shape filters{1, conv.groups, w.extent(0) / conv.groups, w.extent(1)};
  inputs.insert(inputs.end(), value.shape.begin() + 2, value.shape.end());
  filters.resize(inputs.size(), 1);
  for (const Slide& slide : conv.slides) {
    inputs.push_back(slide.size);
    filters.push_back(slide.size);
  }
  Ints summed = axes_from(4 + space, 4 + 2 * space);
  summed.push_back(3);
  const Val windows = unfold(x, slides, x.builder().integer(0, x.dtype()));
  return reshape(reduce(Op::add, reshape(windows, inputs) * reshape(w, filters), summed),
                 value.shape);
}

}  // namespace

Ir expand(const Ir& ir, const kernel::Abilities& abilities) {
  Rewriter next(ir);
  return next.run([&](Id id) {
    const Definition& value = ir[id];
    if (value.is<prim::Window>()) return plain_window(value, next[value.operands[0]]);
    if (!value.is<prim::Matmul, prim::Conv>()) return Val();
    const bool is_conv = value.is<prim::Conv>();
    const bool fits = !is_conv || value.shape.size() <= 5;
    const auto& native = is_conv ? abilities.conv : abilities.matmul;
    if (fits && std::ranges::count(native, value.dtype) > 0) return Val();

    const bool is_half = is_float(value.dtype) && size_of(value.dtype) == 2;
    const DType dtype = is_half ? DType::float32 : value.dtype;
    const Val a = cast(next[value.operands[0]], dtype);
    const Val b = cast(next[value.operands[1]], dtype);
    const Val result = fits && is_half ? next.b.add(value.primitive, {a, b}, dtype, value.shape)
                       : is_conv       ? plain_conv(value, a, b)
                                       : plain_matmul(value, a, b);
    return cast(result, value.dtype);
  });
}

}  // namespace roost::graph
