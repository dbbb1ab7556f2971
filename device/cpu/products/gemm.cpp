// Cuts a float32 matrix product into blocks that stay in a core's caches.
#include "device/cpu/products/gemm.hpp"

#include <fmt/core.h>

#include <numeric>

#include "device/cpu/products/tiled.hpp"

namespace roost::cpu::products {
namespace {

/// Up to this many rows or columns do too little with the other operand to pay for a copy of it.
constexpr Index skinny = 12;
/// Sums are made in pieces of about this depth, whatever the other sizes are.
constexpr Index usual_depth = 512;
/// The floats of `a` that a thread keeps in its second-level cache.
constexpr Index cached_a_floats = 80 << 10;
/// A `b` of this size stays near the core, and then it is a tall `a` that has to be fetched ahead.
constexpr Index cached_b_floats = 256 << 10;
constexpr Index streamed_rows = 96;

/// A depth for pieces of dot products, of which the last is not shorter than a vector either.
Index dot_depth(Index k) {
  Index depth = even_piece(k, 4 * usual_depth, 16);
  while (k % depth != 0 && k % depth < 16) depth += 16;
  return depth;
}

class Packer final : public Tiled {
 public:
  explicit Packer(const Product& product) : Tiled(1, 0), product_(product) {}

  [[nodiscard]] Index matrices() const { return product_.b.batch[1] == 0 ? 1 : product_.batch[1]; }
  [[nodiscard]] Index matrix_size() const {
    return product_.k * round_up(product_.n, routines().lanes);
  }

  void run(Workers& workers, Arguments arguments, void* /*workspace*/,
           Faults& /*faults*/) const override {
    const Index panel = routines().panel;
    const Index panels = ceil_div(product_.n, panel);
    workers.run(matrices() * panels, 1, [&](Index item, auto, auto) {
      const Layout& b = product_.b;
      const Range columns = piece(item % panels, panel, product_.n);
      const View from{static_cast<const float*>(arguments[0]) + b.offset({0, item / panels}), b.row,
                      b.column};
      float* to = static_cast<float*>(arguments[1]) + item / panels * matrix_size();
      routines().pack(from.at(0, columns.begin), product_.k, columns.size(),
                      to + columns.begin * product_.k);
    });
  }

  void unpack(const float* packed, float* operand) const {
    const Layout& b = product_.b;
    for (Index matrix = 0; matrix < matrices(); ++matrix) {
      for (Index first = 0; first < product_.n; first += routines().panel) {
        const Index columns = std::min(routines().panel, product_.n - first);
        float* to = operand + b.offset({0, matrix}) + first * b.column;
        for (Index k = 0; k < product_.k; ++k, packed += round_up(columns, routines().lanes)) {
          for (Index j = 0; j < columns; ++j) to[k * b.row + j * b.column] = packed[j];
        }
      }
    }
  }

 private:
  Product product_;
};

class Gemm final : public Tiled {
 public:
  Gemm(const Product& product, unsigned threads)
      : Tiled(threads, product.work()), product_(product), method_(choose_method()) {
    choose_blocks();
    const Index items = product.batch[0] * product.batch[1] * row_blocks_ * column_blocks_;
    set_items(items, a_floats_ + (method_ == Method::packed ? 0 : depth_ * routines().panel));
    constexpr std::array names{"packed", "copied", "streamed", "dot"};
    description = fmt::format("{} product{} in blocks of {}x{}x{}", names[int(method_)],
                              product.windows ? " of windows" : "", rows_, columns_, depth_);
    if (method_ != Method::packed) return;
    packing = panel_packing(product);
    const Packer packer(product);
    matrix_size_ = packer.matrices() == 1 ? 0 : packer.matrix_size();
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    for_each_item(workers, workspace,
                  [&](Index item, Thread& thread) { run_item(arguments, item, thread.scratch); });
  }

 private:
  /// How `b` is read: from panels that are kept, from panels made on the way, row by row where it
  /// lies, or column by column where it lies.
  enum class Method { packed, copied, streamed, dot };

  [[nodiscard]] bool copies_a() const { return product_.windows || product_.a.column != 1; }

  [[nodiscard]] Method choose_method() const {
    const Product& p = product_;
    const bool can_dot = (p.windows || p.a.column == 1) && p.b.row == 1 && p.k >= 32;
    if (can_dot && p.n <= (p.windows ? 4 : skinny)) return Method::dot;
    if (p.b_is_stored) return Method::packed;
    if (p.m > skinny) return Method::copied;
    return can_dot ? Method::dot : p.b.column == 1 ? Method::streamed : Method::copied;
  }

  void choose_blocks() {
    const Product& p = product_;
    const Index panel = routines().panel;
    // Streaming takes few rows at a time, so that the processor sees each as a stream.
    const bool is_wide = method_ == Method::streamed && p.n > 4 * panel;
    depth_ = is_wide                  ? std::min<Index>(p.k, 16)
             : method_ == Method::dot ? dot_depth(p.k)
                                      : even_piece(p.k, usual_depth, 16);
    depth_ = std::min(depth_, p.k);

    a_is_streamed_ = method_ == Method::packed && !copies_a() && p.k * p.n <= cached_b_floats &&
                     p.m > 4 * std::max(p.n, streamed_rows * threads());
    const bool goes_by_panel = method_ == Method::packed && !copies_a() && !a_is_streamed_;
    const Index most_rows =
        a_is_streamed_
            ? streamed_rows
            : std::clamp<Index>(cached_a_floats / (goes_by_panel ? p.k : depth_), 66, 240);
    const Index batches = p.batch[0] * p.batch[1];
    Index row_blocks = ceil_div(p.m, most_rows);
    const Index panels = ceil_div(p.n, panel);
    // Threads that take different columns each read their own part of `b`, and all of `a`.
    const bool shares_rows = p.m > p.n || panels < 2 * threads();
    if (shares_rows) row_blocks = round_up(row_blocks, ceil_div(threads(), batches));
    rows_ = std::min(p.m, round_up(ceil_div(p.m, row_blocks), tile_rows));
    row_blocks_ = ceil_div(p.m, rows_);

    const Index cuts = threads() / std::gcd(threads(), batches * row_blocks_);
    const bool has_plenty = batches * row_blocks_ >= 8 * threads();
    const Index most_columns = goes_by_panel ? panel : is_wide ? 16384 / p.m : 1024;
    const Index blocks = round_up(ceil_div(p.n, most_columns), has_plenty ? 1 : cuts);
    columns_ = round_up(ceil_div(p.n, blocks), panel);
    column_blocks_ = ceil_div(p.n, columns_);
    a_floats_ = copies_a() ? round_up(rows_ * depth_, 64) : 0;
  }

  View rows_of(const float* a, Range rows, Range depths, float* scratch) const {
    if (product_.windows) return product_.windows->gather(routines(), a, rows, depths, scratch);
    const View view = View{a, product_.a.row, product_.a.column}.at(rows.begin, depths.begin);
    if (!copies_a()) return view;
    routines().copy(view.transposed(), depths.size(), rows.size(), scratch, rows.size());
    return {scratch, 1, rows.size()};
  }

  [[nodiscard]] View packed_panel(const float* b, Index column, Index depth) const {
    const Index width = std::min(routines().panel, round_up(product_.n - column, routines().lanes));
    return {b + column * product_.k + depth * width, width, 1};
  }

  /// Names the next piece of a packed `b`, or this panel's share of the next rows of `a`.
  void look_ahead(Block& block, const float* b, Range columns, Index column, Index depth) const {
    const Product& p = product_;
    if (a_is_streamed_) {
      const Index size = rows_ * p.a.row;
      block.upcoming = block.a.values + size + size * (column - columns.begin) / columns.size();
      block.upcoming_count = size * block.columns / columns.size();
      return;
    }
    column += block.columns;
    if (column == columns.end) {
      depth = (depth + block.depth) % p.k;
      column = depth == 0 ? columns.end % p.n : columns.begin;
    }
    const View next = packed_panel(b, column, depth);
    block.upcoming = next.values;
    block.upcoming_count = next.row * std::min(depth_, p.k - depth);
  }

  /// Multiplies by the panel at `column`, which is one of `columns`.
  void multiply(Block block, const float* b, Range columns, Index column, Index depth,
                float* scratch) const {
    const Product& p = product_;
    block.columns = std::min(routines().panel, columns.end - column);
    block.out = block.out.at(0, column);
    if (method_ == Method::packed) {
      block.b = packed_panel(b, column, depth);
      look_ahead(block, b, columns, column, depth);
    } else {
      block.b = View{b, p.b.row, p.b.column}.at(depth, column);
      if (method_ == Method::copied || block.columns % routines().lanes != 0) {
        block.b = routines().pack(block.b, block.depth, block.columns, scratch);
      }
    }
    routines().multiply(block);
  }

  void run_item(Arguments arguments, Index item, float* scratch) const {
    const Product& p = product_;
    const Range columns = piece(item % column_blocks_, columns_, p.n);
    const Range rows = piece(item / column_blocks_ % row_blocks_, rows_, p.m);
    const Index matrix = item / column_blocks_ / row_blocks_;
    const Batch at{matrix / p.batch[1], matrix % p.batch[1]};
    const float* a = static_cast<const float*>(arguments[0]) + p.a.offset(at);
    const float* b = static_cast<const float*>(arguments[1]) +
                     (method_ == Method::packed ? at[1] * matrix_size_ : p.b.offset(at));
    Output out = output_of(arguments, p.out.row, p.activation).at(rows.begin, 0);
    out.values += p.out.offset(at);
    if (out.residual != nullptr) out.residual += p.out.offset(at);
    if (out.bias != nullptr) out.bias += p.bias.offset(at);

    for (Index depth = 0; depth < p.k; depth += depth_) {
      const Range depths{depth, std::min(p.k, depth + depth_)};
      Block block{.a = rows_of(a, rows, depths, scratch),
                  .rows = rows.size(),
                  .depth = depths.size(),
                  .out = depths.end == p.k ? out : Output{out.values, out.row}};
      block.out.adds = depth > 0;
      if (method_ == Method::dot) {
        block.b = View{b, p.b.row, p.b.column}.at(depth, columns.begin);
        block.columns = columns.size();
        block.out = block.out.at(0, columns.begin);
        routines().dot(block);
        continue;
      }
      for (Index column = columns.begin; column < columns.end; column += routines().panel) {
        multiply(block, b, columns, column, depth, scratch + a_floats_);
      }
    }
  }

  Product product_;
  Method method_;
  Index rows_ = 0, columns_ = 0, depth_ = 0;
  Index row_blocks_ = 0, column_blocks_ = 0;
  Index a_floats_ = 0;
  bool a_is_streamed_ = false;
  Index matrix_size_ = 0;
};

}  // namespace

kernel::Compiled::Packing panel_packing(const Product& product) {
  const auto packer = std::make_shared<Packer>(product);
  const Index matrix_stride = packer->matrices() == 1 ? 0 : product.b.batch[1];
  return {
      fmt::format("panels of {}: {}x{}x{} by {},{},{}", best_routines().panel, packer->matrices(),
                  product.k, product.n, matrix_stride, product.b.row, product.b.column),
      packer->matrices() * packer->matrix_size() * sizeof(float), packer,
      [packer](const std::byte* packed, std::byte* operand) {
        packer->unpack(reinterpret_cast<const float*>(packed), reinterpret_cast<float*>(operand));
      }};
}

kernel::SharedCompiled compile_product(const Product& product, unsigned threads) {
  return std::make_shared<Gemm>(product, threads);
}

}  // namespace roost::cpu::products
