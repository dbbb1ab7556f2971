// Attention in blocks of keys, with a running softmax, so that no score matrix is ever stored.
//
// All is transposed, with a query in each lane. Then the softmax needs no sum across lanes, and the
// keys and values are read where they lie.
#include <fmt/core.h>

#include <cmath>

#include "device/cpu/products.hpp"
#include "device/cpu/products/tiled.hpp"

namespace roost::cpu::products {
namespace {

class Attention final : public Tiled {
 public:
  Attention(const kernel::Attention& attention, unsigned threads)
      : Tiled(threads, 1.0 * attention.q.shape[0] * attention.q.shape[1] *
                           (attention.q.shape[2] + 8) * attention.k.shape[2] *
                           (attention.q.shape[3] + attention.v.shape[3])),
        attention_(attention),
        heads_(attention.q.shape[1]),
        m_(attention.q.shape[2]),
        n_(attention.k.shape[2]),
        d_(attention.q.shape[3]),
        e_(attention.v.shape[3]),
        queries_(even_piece(m_, routines().panel, routines().lanes)),
        keys_(even_piece(n_, 72, 2 * tile_rows)),
        blocks_(ceil_div(m_, queries_)) {
    set_items(attention.q.shape[0] * heads_ * blocks_, (d_ + e_ + 2 * keys_ + 2) * queries_);
    description = fmt::format("attention in blocks of {} queries and {} keys", queries_, keys_);
  }

  void run(Workers& workers, Arguments arguments, void* workspace,
           Faults& /*faults*/) const override {
    for_each_item(workers, workspace,
                  [&](Index item, Thread& thread) { attend(arguments, item, thread.scratch); });
  }

 private:
  [[nodiscard]] Index offset(const kernel::Operand& operand, Index head) const {
    return head / heads_ * operand.strides[0] + head % heads_ * operand.strides[1];
  }

  [[nodiscard]] View matrix(const kernel::Operand& operand, const void* values, Index head) const {
    return {static_cast<const float*>(values) + offset(operand, head), operand.strides[2],
            operand.strides[3]};
  }

  void attend(Arguments arguments, Index item, float* scratch) const {
    const Index head = item / blocks_;
    const Index first = item % blocks_ * queries_;
    const Index count = std::min(queries_, m_ - first);
    const Index width = round_up(count, routines().lanes);
    const auto take = [&](Index rows) { return std::exchange(scratch, scratch + rows * width); };

    const View q = matrix(attention_.q, arguments[0], head).at(first, 0);
    const View queries = routines().pack(q.transposed(), d_, count, take(d_));
    const View keys = matrix(attention_.k, arguments[1], head);
    const View values = matrix(attention_.v, arguments[2], head);
    float* bias = take(keys_);
    const float no_bias = 0;
    Scores scores{.values = take(keys_),
                  .bias = {&no_bias, 0, 0},
                  .scale = attention_.scale,
                  .width = width,
                  .greatest = take(1),
                  .totals = take(1),
                  .sums = take(e_)};
    std::fill_n(scores.greatest, width, -infinity);
    std::fill_n(scores.totals, width, 0.0F);

    for (Index key = 0; key < n_; key += keys_) {
      scores.keys = std::min(keys_, n_ - key);
      scores.sum_rows = key == 0 ? 0 : e_;
      routines().multiply(
          {keys.at(key, 0), queries, scores.keys, width, d_, {scores.values, width}});
      if (attention_.bias) {
        const View terms = matrix(*attention_.bias, arguments[4], head).at(first, key).transposed();
        scores.bias = terms.column == 0 ? terms : routines().pack(terms, scores.keys, count, bias);
      }
      routines().soften(scores);
      routines().multiply({values.at(key, 0).transposed(),
                           {scores.values, width, 1},
                           e_,
                           width,
                           scores.keys,
                           {scores.sums, width, key > 0}});
    }

    const Index row = attention_.out.strides[2];
    float* out = static_cast<float*>(arguments[3]) + offset(attention_.out, head) + first * row;
    routines().normalise(scores.sums, scores.totals, e_, width, attention_.nan_is_zero);
    routines().copy({scores.sums, 1, width}, count, e_, out, row);
    for (Index query = 0; attention_.nan_is_zero && query < count; ++query) {
      if (std::isnan(scores.totals[query])) weigh_by_zeros(values, out + query * row);
    }
  }

  /// That gives NaN where a value is not finite, as the sums of a wholly masked query do.
  void weigh_by_zeros(View values, float* out) const {
    std::fill_n(out, e_, 0.0F);
    for (Index key = 0; key < n_; ++key) {
      const float* value = values.at(key, 0).values;
      for (Index i = 0; i < e_; ++i) out[i] += 0 * value[i];
    }
  }

  kernel::Attention attention_;
  Index heads_, m_, n_, d_, e_;
  Index queries_, keys_, blocks_;
};

}  // namespace
}  // namespace roost::cpu::products

roost::kernel::SharedCompiled roost::cpu::compile_attention(const kernel::Attention& attention,
                                                            unsigned threads) {
  return std::make_shared<products::Attention>(attention, threads);
}
