// Exact search on the CPU: threads scan ranges of rows, then each query's finds are merged.
#include <array>
#include <atomic>
#include <numeric>
#include <vector>

#include "device/cpu/collector.hpp"

namespace roost::cpu {
namespace {

/// Rows between two looks at how well the bounds prune.
constexpr std::uint32_t step_rows = 256;
/// Not a power of two, or all queries' values would fall in the same few sets of the cache.
constexpr std::size_t value_stride = step_rows + 16;
constexpr std::size_t most_scratch_bytes = std::size_t{128} << 20;

/// One thread's part of a search.
class alignas(64) Scanner final : public ScanSink {
 public:
  Scanner(Carver& carver, const Context& context, const TableView& table,
          const PackedQueries& queries, std::uint32_t k)
      : context_(context),
        table_(table),
        queries_(queries),
        k_(k),
        cutoffs_(carver.take<float>(queries.count)),
        panel_(carver.take<std::uint8_t>(panel_rows * padded_width(table))),
        values_(carver.take<float>(value_stride * queries.count)),
        collectors_(carver.take<Collector>(queries.count)) {
    for (std::uint32_t q = 0; q < queries.count; ++q) {
      if (collectors_ == nullptr) {
        Collector(carver, context, table, {}, k, nullptr);  // Only measures.
      } else {
        cutoffs_[q] = infinity;
        new (collectors_ + q)
            Collector(carver, context, table, queries.slice(table, q, 1), k, cutoffs_ + q);
      }
    }
  }

  void run(RowRange range, std::span<std::atomic<float>> shared_cutoffs) {
    share(shared_cutoffs);
    for (std::uint32_t begin = range.begin; begin < range.end; begin += step_rows) {
      const RowRange step{range.rows, begin, std::min(range.end, begin + step_rows)};
      seen_ += step.end - step.begin;
      if (seen_ <= plain_until_) {
        score_all(step);
      } else {
        scan(step);
      }
    }
    share(shared_cutoffs);
  }

  void offer(std::uint32_t query, Slot slot, Bound bound) override {
    ++offered_;
    collectors_[query].offer_bound(slot, bound);
  }

  [[nodiscard]] Collector& collector(std::uint32_t query) const { return collectors_[query]; }
  [[nodiscard]] std::uint64_t plain_pairs() const { return plain_pairs_; }

 private:
  // Any thread's cutoff is valid for all, so a lost update costs only time.
  void share(std::span<std::atomic<float>> shared_cutoffs) {
    for (std::uint32_t q = 0; q < queries_.count; ++q) {
      const float shared = shared_cutoffs[q].load(std::memory_order_relaxed);
      if (cutoffs_[q] < shared) shared_cutoffs[q].store(cutoffs_[q], std::memory_order_relaxed);
      cutoffs_[q] = std::min(cutoffs_[q], shared);
    }
  }

  void scan(RowRange step) {
    offered_ = 0;
    context_.kernels.scan(table_, step, queries_, cutoffs_, panel_, *this);
    // A candidate costs about eight plain pairs. Early on, cutoffs are loose for any data.
    const double tolerated = 1.0 / 8 + 16.0 * k_ / static_cast<double>(seen_);
    if (offered_ > tolerated * (step.end - step.begin) * queries_.count) {
      plain_until_ = seen_ + plain_rows_;
      plain_rows_ *= 4;
    } else {
      plain_rows_ = first_plain_rows;
    }
  }

  void score_all(RowRange step) {
    context_.kernels.score(table_, step, queries_, values_, value_stride);
    const std::uint32_t count = step.end - step.begin;
    std::array<Slot, step_rows> slots;
    std::array<std::int64_t, step_rows> ids;
    for (std::uint32_t i = 0; i < count; ++i)
      ids[i] = table_.id(slots[i] = step.rows[step.begin + i]);
    for (std::size_t q = 0; q < queries_.count; ++q) {
      collectors_[q].offer_values({values_ + q * value_stride, count}, slots.data(), ids.data());
    }
    plain_pairs_ += std::uint64_t{count} * queries_.count;
  }

  static constexpr std::uint64_t first_plain_rows = 4096;

  const Context& context_;
  const TableView& table_;
  const PackedQueries& queries_;
  std::uint32_t k_;
  float* cutoffs_;
  std::uint8_t* panel_;
  float* values_;
  Collector* collectors_;
  std::uint32_t offered_ = 0;
  std::uint64_t seen_ = 0;
  std::uint64_t plain_until_ = 0;
  std::uint64_t plain_rows_ = first_plain_rows;
  std::uint64_t plain_pairs_ = 0;
};

std::uint32_t queries_that_fit(const Context& context, const TableView& table, std::uint32_t k) {
  Carver one;
  Collector(one, context, table, {}, k, nullptr);
  return std::clamp<std::size_t>(most_scratch_bytes / context.workers.size() / one.bytes(), 1,
                                 queries_per_pass(table));
}

}  // namespace

void search(const Context& context, const TableView& table, RowSet rows, Queries queries,
            SearchGoal goal, Found& found) {
  queries.count = std::min(queries.count, queries_that_fit(context, table, goal.k));
  const QueryBlock block(context, table, queries);

  // Ranges are long enough to stream well, and many enough to even out a slow thread.
  const std::size_t range_rows =
      step_rows * std::clamp<std::size_t>(rows.count / context.workers.size() / 4096, 1, 16);
  const unsigned threads = rows.count > range_rows ? context.workers.size() : 1;
  std::vector<Scanner> scanners;
  const Buffer scratch = carve(context.pool, [&](Carver& carver) {
    scanners.clear();
    for (unsigned i = 0; i < threads; ++i) {
      scanners.emplace_back(carver, context, table, block.packed, goal.k);
    }
  });
  std::vector<std::atomic<float>> cutoffs(queries.count);
  for (std::uint32_t q = 0; q < queries.count; ++q) {
    cutoffs[q] = cutoff_for_key(table.metric, block.packed.meta[q], goal.worst_key);
  }
  found.hits.resize(std::size_t{queries.count} * goal.k);
  found.counts.resize(queries.count);

  // Rows often drift as they are added. In their own order, each range would then beat all before.
  const std::size_t ranges = ceil_div(rows.count, range_rows);
  std::size_t stride = ranges * 5 / 8 + 1;
  while (std::gcd(stride, ranges) != 1) ++stride;
  context.workers.run(ranges, 1, [&](std::size_t turn, auto, unsigned worker) {
    const std::size_t begin = (ranges - 1 + turn * stride) % ranges * range_rows;
    const std::size_t end = std::min<std::size_t>(rows.count, begin + range_rows);
    scanners[worker].run({rows, static_cast<Slot>(begin), static_cast<Slot>(end)}, cutoffs);
  });
  context.workers.run(queries.count, 1, [&](std::size_t q, auto, auto) {
    Collector& all = scanners[0].collector(q);
    for (unsigned i = 1; i < threads; ++i) all.merge_cutoffs(scanners[i].collector(q));
    for (unsigned i = 1; i < threads; ++i) all.merge_candidates(scanners[i].collector(q));
    found.counts[q] = all.finish(&found.hits[q * goal.k]);
  });

  found.scored = 0;
  for (const Scanner& scanner : scanners) found.scored += scanner.plain_pairs();
  for (std::uint32_t q = 0; q < queries.count; ++q)
    found.scored += scanners[0].collector(q).scored();
}

}  // namespace roost::cpu
