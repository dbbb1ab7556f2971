// Products of float64 matrices: each item sums some rows of one panel, and then finishes them.
#include "device/cpu/products/doubles.hpp"

#include <fmt/core.h>

#include "device/cpu/products/tiled.hpp"

namespace roost::cpu::products {
namespace {

constexpr Index most_rows = 192;
constexpr Index most_depth = 256;

double activate(kernel::Activation activation, double x) {
  switch (activation) {
    case kernel::Activation::relu: return x < 0 ? 0 : x;
    case kernel::Activation::gelu: return scalar::gelu(x);
    case kernel::Activation::gelu_tanh: return scalar::gelu_tanh(x);
    default: return x;
  }
}

class Float64Product final : public Tiled {
 public:
  Float64Product(const Product& product, unsigned threads)
      : Tiled(threads, 2 * product.work()),
        product_(product),
        lanes_(routines().double_lanes),
        panel_(routines().panel / routines().lanes * lanes_),
        panels_(ceil_div(product.n, panel_)),
        depth_(even_piece(product.k, most_depth)) {
    const Index others = product.batch[0] * product.batch[1] * panels_;
    const Index share = ceil_div(product.m, ceil_div(this->threads(), others));
    rows_ = even_piece(product.m, std::min(most_rows, share), tile_rows);
    blocks_ = ceil_div(product.m, rows_);
    set_items(others * blocks_, 2 * (rows_ + depth_) * panel_);
    description = fmt::format("float64 product in blocks of {}x{}x{}", rows_, panel_, depth_);
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    const Product& p = product_;
    for_each_item(workers, workspace, [&](Index item, Thread& thread) {
      const Range columns = piece(item % panels_, panel_, p.n);
      const Range rows = piece(item / panels_ % blocks_, rows_, p.m);
      const Index matrix = item / panels_ / blocks_;
      const Batch at{matrix / p.batch[1], matrix % p.batch[1]};
      auto* sums = reinterpret_cast<double*>(thread.scratch);
      sum(static_cast<const double*>(arguments[0]) + p.a.offset(at) + rows.begin * p.a.row,
          static_cast<const double*>(arguments[1]) + p.b.offset(at) + columns.begin * p.b.column,
          rows.size(), columns.size(), sums);
      auto out = output_of<double>(arguments, p.n, p.activation);
      finish(sums, rows.size(), columns.size(), out.at(matrix * p.m + rows.begin, columns.begin));
    });
  }

 private:
  void sum(const double* a, const double* b, Index rows, Index columns, double* sums) const {
    const Product& p = product_;
    const Index width = round_up(columns, lanes_);
    const bool reads_in_place = p.b.column == 1 && width == columns && rows <= tile_rows;
    double* panel = sums + rows_ * panel_;
    std::fill_n(sums, rows * width, 0.0);
    if (width != columns) std::fill_n(panel, depth_ * width, 0.0);
    for (Index first = 0; first < p.k; first += depth_) {
      const Index depth = std::min(depth_, p.k - first);
      const double* from = b + first * p.b.row;
      for (Index k = 0; k < depth && !reads_in_place; ++k) {
        for (Index j = 0; j < columns; ++j)
          panel[k * width + j] = from[k * p.b.row + j * p.b.column];
      }
      routines().multiply_doubles({a + first * p.a.column, p.a.row, p.a.column,
                                   reads_in_place ? from : panel, reads_in_place ? p.b.row : width,
                                   rows, width, depth, sums});
    }
  }

  void finish(const double* sums, Index rows, Index columns, const OutputOf<double>& output) const {
    for (Index i = 0; i < rows; ++i, sums += round_up(columns, lanes_)) {
      const OutputOf<double> out = output.at(i, 0);
      for (Index j = 0; j < columns; ++j) {
        double value = sums[j];
        if (out.bias != nullptr) value += out.bias[j];
        if (out.residual != nullptr) value += out.residual[j];
        out.values[j] = activate(out.activation, value);
      }
    }
  }

  Product product_;
  Index lanes_, panel_, panels_, depth_;
  Index rows_ = 0, blocks_ = 0;
};

}  // namespace

kernel::SharedCompiled compile_float64(const Product& product, unsigned threads) {
  return std::make_shared<Float64Product>(product, threads);
}

}  // namespace roost::cpu::products
