// Products of bfloat16 matrices by oneDNN, which multiplies one block at a time on our threads.
//
// Blocks come in few shapes, so most are found in oneDNN's cache of primitives, which is bounded.
#include "device/cpu/products/onednn.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <dnnl.hpp>
#include <exception>
#include <mutex>

#include "device/cpu/products/tiled.hpp"
#include "device/scratch.hpp"

namespace roost::cpu::products {
namespace {

using scalar::Brain;
using Description = dnnl::memory::desc;
using Type = dnnl::memory::data_type;
using Format = dnnl::memory::format_tag;

constexpr Index most_rows = 128;
constexpr Index most_columns = 192;

/// Keeps oneDNN from starting threads of its own. OpenMP's setting belongs to the calling thread.
class Alone {
 public:
  Alone() { omp_set_num_threads(1); }
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
  ~Alone() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

/// Carries an exception out of the workers, whose bodies must not throw.
class Failure {
 public:
  template <class Body>
  void guard(Body body) {
    try {
      const Alone alone;
      body();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      exception_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  std::mutex mutex_;
  std::exception_ptr exception_;
};

dnnl::matmul::primitive_desc describe(const dnnl::engine& engine, Index rows, Index columns,
                                      Index depth, const Description& b) {
  const Description a({rows, depth}, Type::bf16, Format::ab);
  const Description out({rows, columns}, Type::f32, Format::ab);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR < 3
  return {dnnl::matmul::desc(a, b, out), attributes, engine};
#else
  return {engine, a, b, out, attributes};
#endif
}

/// Some columns of `b`, in the form that oneDNN likes for a whole block of rows.
struct Panel {
  Panel(const dnnl::engine& engine, const Product& product, Index columns)
      : plain({product.k, columns}, Type::bf16, strides(product, columns)),
        packed(describe(engine, most_rows, columns, product.k,
                        {{product.k, columns}, Type::bf16, Format::any})
                   .weights_desc()),
        reorder(dnnl::reorder::primitive_desc(engine, plain, engine, packed)) {}

  /// oneDNN wants rows or columns that do not overlap, even where there is only one.
  static dnnl::memory::dims strides(const Product& product, Index columns) {
    if (product.k == 1) return {columns * product.b.column, product.b.column};
    if (columns == 1) return {product.b.row, product.k * product.b.row};
    return {product.b.row, product.b.column};
  }

  Description plain, packed;
  dnnl::reorder reorder;
};

/// All panels of `b` are alike, but for the last.
class Panels final : public Compiled {
 public:
  Panels(const dnnl::engine& engine, const Product& product)
      : width(std::min(product.n, even_piece(product.n, most_columns, 64))),
        count(ceil_div(product.n, width)),
        kinds{Panel(engine, product, width),
              Panel(engine, product, product.n - (count - 1) * width)},
        bytes(round_up(std::max(kinds[0].packed.get_size(), kinds[1].packed.get_size()), 256)),
        engine_(engine),
        column_(product.b.column) {}

  void pack(const Brain* b, Index index, void* to) const {
    const Panel& panel = kinds[index + 1 == count];
    dnnl::memory plain(panel.plain, engine_, const_cast<Brain*>(b + index * width * column_));
    dnnl::memory packed(panel.packed, engine_, to);
    panel.reorder.execute(dnnl::stream(engine_), plain, packed);
  }

  void run(Workers& workers, Arguments arguments, void* /*workspace*/,
           Faults& /*faults*/) const override {
    Failure failure;
    workers.run(count, 1, [&](Index index, auto, auto) {
      failure.guard([&] {
        pack(static_cast<const Brain*>(arguments[0]), index,
             static_cast<std::byte*>(arguments[1]) + index * bytes);
      });
    });
    failure.rethrow();
  }

  Index width, count;
  std::array<Panel, 2> kinds;
  std::size_t bytes;  ///< Of each, packed.

 private:
  dnnl::engine engine_;
  Index column_;
};

class BrainGemm final : public Tiled {
 public:
  BrainGemm(const Product& product, DType out, unsigned threads)
      : Tiled(threads, product.work() / 2),
        product_(product),
        out_(out),
        panels_(std::make_shared<Panels>(engine_, product)),
        rows_(std::min(product.m, most_rows)),
        row_blocks_(ceil_div(product.m, rows_)) {
    for (const Index rows : {rows_, product.m - (row_blocks_ - 1) * rows_}) {
      for (const Index columns :
           {panels_->width, product.n - (panels_->count - 1) * panels_->width}) {
        const Description& b = panels_->kinds[blocks_.size() % 2].packed;
        const auto block = describe(engine_, rows, columns, product.k, b);
        blocks_.push_back({block.src_desc(), b, block.dst_desc(), block.scratchpad_desc(), block});
        scratchpad_bytes_ = std::max(scratchpad_bytes_, block.scratchpad_desc().get_size());
        description = fmt::format("oneDNN {} in blocks of {}x{}", block.impl_info_str(), rows_,
                                  panels_->width);
      }
    }
    Carver measure;
    lay_out(measure);
    set_items(product.batch[0] * product.batch[1] * row_blocks_ * panels_->count,
              measure.bytes() / sizeof(float));
    if (!product.b_is_stored) return;
    packing = {fmt::format("oneDNN bfloat16: {}x{} by {},{}", product.k, product.n, product.b.row,
                           product.b.column),
               panels_->count * panels_->bytes, panels_};
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    Failure failure;
    for_each_item(workers, workspace, [&](Index item, Thread& thread) {
      failure.guard([&] { run_item(arguments, item, thread); });
    });
    failure.rethrow();
  }

 private:
  struct Shaped {
    Description a, b, out, scratchpad;
    dnnl::matmul matmul;
  };

  struct Scratch {
    float* sums;
    Brain* a;
    std::byte* b;
    std::byte* scratchpad;
  };

  [[nodiscard]] bool copies_a() const {
    return product_.a.column != 1 || (product_.m > 1 && product_.a.row != product_.k);
  }

  Scratch lay_out(Carver& carver) const {
    return {carver.take<float>(rows_ * panels_->width),
            carver.take<Brain>(copies_a() ? rows_ * product_.k : 0),
            carver.take<std::byte>(product_.b_is_stored ? 0 : panels_->bytes),
            carver.take<std::byte>(scratchpad_bytes_)};
  }

  const Brain* dense_rows(const Brain* a, Index rows, Brain* scratch) const {
    if (!copies_a()) return a;
    for (Index i = 0; i < rows; ++i) {
      for (Index k = 0; k < product_.k; ++k) {
        scratch[i * product_.k + k] = a[i * product_.a.row + k * product_.a.column];
      }
    }
    return scratch;
  }

  void run_item(Arguments arguments, Index item, Thread& thread) const {
    const Product& p = product_;
    Carver carver(reinterpret_cast<std::byte*>(thread.scratch));
    const Scratch scratch = lay_out(carver);
    // Neighbouring items share the rows of `a`, or else the panel that has to be packed.
    const Index matrix = item / row_blocks_ / panels_->count;
    const Index index = (p.b_is_stored ? item : item / row_blocks_) % panels_->count;
    const Index row_block = (p.b_is_stored ? item / panels_->count : item) % row_blocks_;
    const Range rows = piece(row_block, rows_, p.m);
    const Range columns = piece(index, panels_->width, p.n);
    const Batch at{matrix / p.batch[1], matrix % p.batch[1]};

    void* b = scratch.b;
    if (p.b_is_stored) {
      b = static_cast<std::byte*>(arguments[1]) + index * panels_->bytes;
    } else if (std::exchange(thread.holds, item / row_blocks_) != item / row_blocks_) {
      panels_->pack(static_cast<const Brain*>(arguments[1]) + p.b.offset(at), index, b);
    }
    const Brain* a = static_cast<const Brain*>(arguments[0]) + p.a.offset(at);
    a = dense_rows(a + rows.begin * p.a.row, rows.size(), scratch.a);
    const Shaped& block = blocks_[2 * (rows.end == p.m) + (columns.end == p.n)];
    block.matmul.execute(dnnl::stream(engine_),
                         {{DNNL_ARG_SRC, {block.a, engine_, const_cast<Brain*>(a)}},
                          {DNNL_ARG_WEIGHTS, {block.b, engine_, b}},
                          {DNNL_ARG_DST, {block.out, engine_, scratch.sums}},
                          {DNNL_ARG_SCRATCHPAD, {block.scratchpad, engine_, scratch.scratchpad}}});

    const Index row = matrix * p.m + rows.begin;
    if (out_ == DType::float32) {
      routines().finish({scratch.sums, columns.size(), 1}, rows.size(), columns.size(),
                        output_of(arguments, p.n, p.activation).at(row, columns.begin));
    } else {
      routines().finish_narrow(
          scratch.sums, rows.size(), columns.size(),
          output_of<Brain>(arguments, p.n, p.activation).at(row, columns.begin));
    }
  }

  Product product_;
  DType out_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::shared_ptr<Panels> panels_;
  Index rows_, row_blocks_;
  /// For whole and last rows, by whole and last columns.
  std::vector<Shaped> blocks_;
  std::size_t scratchpad_bytes_ = 0;
};

}  // namespace

bool multiplies_bfloat16() {
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

kernel::SharedCompiled compile_bfloat16(const Product& product, DType out, unsigned threads) {
  const Alone alone;
  return std::make_shared<BrainGemm>(product, out, threads);
}

}  // namespace roost::cpu::products
