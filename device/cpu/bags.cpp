// Sums of weighted rows of tables.
#include <algorithm>
#include <cmath>

#include "device/cpu/compile.hpp"
#include "device/cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/bags.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Rows are asked for this many entries early, since most come from main memory.
constexpr std::int64_t lookahead = 16;
/// Entries whose rows stay in the cache while each strip of them is summed.
constexpr std::int64_t batch = 64;

using Argument = kernel::Bag::Argument;
using Mode = kernel::Pooling::Mode;

template <class T>
struct Lookups {
  const std::int64_t* ids;
  const T* weights;
  const T* table;
  std::int64_t table_rows, width;
  std::int64_t end;  ///< Of the entries that this thread will read.
  kernel::Pooling pooling;

  [[nodiscard]] bool is_valid(std::int64_t e) const { return ids[e] >= 0 && ids[e] < table_rows; }
  [[nodiscard]] T weight(std::int64_t e) const { return weights != nullptr ? weights[e] : 1; }
  [[nodiscard]] bool is_pruned(std::int64_t e) const {
    return pooling.prunes && (ids[e] < 0 || (pooling.mode != Mode::sum && !(weight(e) > 0)));
  }
  [[nodiscard]] bool counts(std::int64_t e) const { return is_valid(e) && !is_pruned(e); }

  HWY_INLINE void prefetch(std::int64_t e) const {
    if (e >= end || !is_valid(e)) return;
    // The processor follows a longer row by itself.
    const std::int64_t count = std::min<std::int64_t>(width, 512 / sizeof(T));
    const T* row = table + ids[e] * width;
    for (std::int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(row + i);
    __builtin_prefetch(row + count - 1);
  }

  /// Adds the sum of entries `first` to `last` to `out`, from `x` on, in strips of `Count` vectors.
  /// Gives the column at which no more fit.
  template <int Count, class Tag>
  HWY_INLINE std::int64_t add(Tag tag, std::int64_t first, std::int64_t last, std::int64_t x,
                              bool is_first, T* out) const {
    constexpr std::int64_t lanes = hn::MaxLanes(Tag());
    for (; x + Count * lanes <= width; x += Count * lanes) {
      std::array<hn::Vec<Tag>, Count> sums;
      for (int i = 0; i < Count; ++i) sums[i] = hn::Zero(tag);
      for (std::int64_t e = first; e < last; ++e) {
        if (x == 0) prefetch(e + lookahead);
        if (!counts(e)) continue;
        const T* row = table + ids[e] * width + x;
        for (int i = 0; i < Count; ++i) {
          sums[i] = hn::MulAdd(hn::Set(tag, weight(e)), hn::LoadU(tag, row + i * lanes), sums[i]);
        }
      }
      for (int i = 0; i < Count; ++i) {
        T* to = out + x + i * lanes;
        hn::StoreU(is_first ? sums[i] : hn::Add(sums[i], hn::LoadU(tag, to)), tag, to);
      }
    }
    return x;
  }

  HWY_INLINE void sum(std::int64_t begin, std::int64_t stop, T* out) const {
    const hn::CappedTag<T, 16> wide;
    std::int64_t first = begin;
    do {
      const std::int64_t last = std::min(first + batch, stop);
      const bool is_first = first == begin;
      std::int64_t x = add<4>(wide, first, last, 0, is_first, out);
      x = add<1>(wide, first, last, x, is_first, out);
      x = add<1>(hn::CappedTag<T, 4>(), first, last, x, is_first, out);
      add<1>(hn::CappedTag<T, 1>(), first, last, x, is_first, out);
      first = last;
    } while (first < stop);
  }

  HWY_INLINE void divide(std::int64_t first, std::int64_t last, T* out) const {
    const bool is_mean = pooling.mode == Mode::mean;
    T total = 0;
    for (std::int64_t e = first; e < last; ++e) {
      if (counts(e)) total += is_mean ? weight(e) : weight(e) * weight(e);
    }
    if (total == 0) return void(std::fill_n(out, width, 0));
    const T divisor = is_mean ? total : std::sqrt(total);
    for (std::int64_t x = 0; x < width; ++x) out[x] /= divisor;
  }
};

const std::int64_t* integers(Arguments arguments, Argument which) {
  return static_cast<const std::int64_t*>(arguments[which]);
}

/// Whether, in these rows, weights that are a tensor of their own lie where the ids do.
bool weights_match(Arguments arguments, std::int64_t begin, std::int64_t end) {
  const auto same = [&](Argument ours, Argument theirs, std::int64_t first, std::int64_t last) {
    const std::int64_t* values = integers(arguments, ours);
    return std::equal(values + first, values + last, integers(arguments, theirs) + first);
  };
  const std::int64_t* offsets = integers(arguments, Argument::offsets);
  return arguments[Argument::own_offsets] == nullptr ||
         (same(Argument::offsets, Argument::own_offsets, begin, end + 1) &&
          same(Argument::columns, Argument::own_columns, offsets[begin], offsets[end]));
}

template <class T>
void sum_rows_of(const kernel::Bag& bag, Arguments arguments, std::int64_t begin, std::int64_t end,
                 Faults& faults) {
  if (!weights_match(arguments, begin, end)) return faults.report({bag.site + 1, 0});
  const std::int64_t* offsets = integers(arguments, Argument::offsets);
  const Lookups<T> lookups{integers(arguments, Argument::ids),
                           static_cast<const T*>(arguments[Argument::weights]),
                           static_cast<const T*>(arguments[Argument::table]),
                           bag.table_rows,
                           bag.width,
                           offsets[end],
                           bag.pooling};
  for (std::int64_t e = 0; e < lookahead; ++e) lookups.prefetch(offsets[begin] + e);
  for (std::int64_t e = offsets[begin]; e < offsets[end]; ++e) {
    if (!lookups.is_valid(e) && !lookups.is_pruned(e)) faults.report({bag.site, lookups.ids[e]});
  }
  for (std::int64_t row = begin; row < end; ++row) {
    T* out = static_cast<T*>(arguments[Argument::out]) + row * bag.out_stride;
    lookups.sum(offsets[row], offsets[row + 1], out);
    if (bag.pooling.mode != Mode::sum) lookups.divide(offsets[row], offsets[row + 1], out);
  }
}

void sum_rows(const kernel::Bag& bag, Arguments arguments, std::int64_t begin, std::int64_t end,
              Faults& faults) {
  const auto sum = bag.dtype == DType::float32 ? sum_rows_of<float> : sum_rows_of<double>;
  sum(bag, arguments, begin, end, faults);
}

}  // namespace
}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(sum_rows);

namespace {

class CompiledBags final : public Compiled {
 public:
  explicit CompiledBags(const kernel::Bags& bags) : bags_(bags.bags) {
    description = "bags";
    for (const kernel::Bag& bag : bags_) starts_.push_back(starts_.back() + bag.rows);
  }

  void run(Workers& workers, Arguments arguments, void*, Faults& faults) const override {
    double elements = 0;
    for (std::size_t i = 0; i < bags_.size(); ++i) {
      const auto* offsets = static_cast<const std::int64_t*>(arguments[i * arguments_per_bag]);
      const std::int64_t entries = offsets[bags_[i].rows] - offsets[0];
      elements += static_cast<double>(entries + bags_[i].rows) * (bags_[i].width + 16.0);
    }
    // The rows of all bags are numbered in one sequence.
    const std::size_t rows = starts_.back();
    const std::size_t step = workers.step_for(rows, elements / 4);
    workers.run(rows, step, [&](std::int64_t begin, std::int64_t end, auto) {
      std::size_t i = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1;
      for (; starts_[i] < end; ++i) {
        HWY_DYNAMIC_DISPATCH(sum_rows)
        (bags_[i], arguments.subspan(i * arguments_per_bag, arguments_per_bag),
         std::max(begin, starts_[i]) - starts_[i], std::min(end, starts_[i + 1]) - starts_[i],
         faults);
      }
    });
  }

 private:
  static constexpr std::size_t arguments_per_bag = kernel::Bag::arguments;

  std::vector<kernel::Bag> bags_;
  std::vector<std::int64_t> starts_{0};
};

}  // namespace

SharedCompiled compile(const kernel::Bags& bags, unsigned) {
  return std::make_shared<CompiledBags>(bags);
}

}  // namespace roost::cpu
#endif
