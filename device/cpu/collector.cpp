// Keeps what one thread has found for one query, in bounded memory.
#include "device/cpu/collector.hpp"

#include <array>

#include "device/cpu/sort_keys.hpp"

namespace roost::cpu {
namespace {

RankedHit ranked(const Hit& hit) {
  return RankedHit{ordered_bits(hit.key)} << 96 | RankedHit{signed_cell(hit.id)} << 32 | hit.slot;
}

Hit unranked(RankedHit hit) {
  return {ordered_float(hit >> 96), static_cast<Slot>(hit), signed_value(hit >> 32)};
}

}  // namespace

template <class T>
bool Least<T>::settle() {
  sort_keys(values_, size_);
  if (size_ < k_) return false;
  size_ = k_;
  limit_ = values_[k_ - 1];
  return true;
}

Collector::Collector(Carver& carver, const Context& context, const TableView& table,
                     PackedQueries query, std::uint32_t k, float* cutoff)
    : kernels_(&context.kernels),
      table_(&table),
      query_(query),
      cutoff_(cutoff),
      uppers_(carver, k, infinity),
      hits_(carver, k, ranked({infinity, ~Slot{0}, INT64_MAX})),
      capacity_(1024 + 16 * std::min(k, 1024U) + 2 * k),
      candidates_(carver.take<Candidate>(capacity_)) {}

void Collector::offer_bound(Slot slot, Bound bound) {
  if (uppers_.offer(bound.upper)) cut_by_uppers();
  add(Candidate{ordered_bits(bound.lower)} << 32 | slot);
}

void Collector::offer_values(std::span<const float> values, const Slot* slots,
                             const std::int64_t* ids) {
  const Metric metric = table_->metric;
  Hit last = unranked(hits_.limit());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Hit hit{flip_for_rank(metric, values[i]), slots[i], ids[i]};
    if (last < hit || !hits_.offer(ranked(hit))) continue;
    cut_by_hits();
    last = unranked(hits_.limit());
  }
}

void Collector::merge_cutoffs(const Collector& other) {
  *cutoff_ = std::min(*cutoff_, *other.cutoff_);
  for (const float upper : other.uppers_.values()) uppers_.offer(upper);
  for (const RankedHit hit : other.hits_.values()) hits_.offer(hit);
  cut_by_uppers();
  cut_by_hits();
  scored_ += other.scored_;
}

void Collector::merge_candidates(const Collector& other) {
  for (const Candidate candidate : std::span(other.candidates_, other.size_)) add(candidate);
}

std::uint32_t Collector::finish(Hit* hits) {
  if (uppers_.settle()) cut_by_uppers();
  prune();
  score_candidates();
  hits_.settle();
  return std::ranges::transform(hits_.values(), hits, unranked).out - hits;
}

void Collector::cut_by_uppers() {
  *cutoff_ = std::min(*cutoff_, cutoff_for_bound(table_->metric, *query_.meta, uppers_.limit()));
}

void Collector::cut_by_hits() {
  const float key = unranked(hits_.limit()).key;
  *cutoff_ = std::min(*cutoff_, cutoff_for_key(table_->metric, *query_.meta, key));
}

Collector::Candidate Collector::last_candidate() const {
  // Adding zero turns -0 into +0, which has the greater bits.
  return Candidate{ordered_bits(*cutoff_ + 0.0F)} << 32 | ~Slot{0};
}

void Collector::add(Candidate candidate) {
  candidates_[size_] = candidate;
  size_ += candidate <= last_candidate() ? 1 : 0;
  if (size_ < capacity_) return;
  prune();
  if (size_ > capacity_ / 2) score_candidates();
}

void Collector::prune() {
  const Candidate last = last_candidate();
  std::uint32_t kept = 0;
  for (const Candidate candidate : std::span(candidates_, size_)) {
    candidates_[kept] = candidate;
    kept += candidate <= last ? 1 : 0;
  }
  size_ = kept;
}

void Collector::score_candidates() {
  // An exact value cuts deeper than a bound, so the likeliest rows go first and spare most others.
  sort_keys(candidates_, size_);
  constexpr std::uint32_t step = 8;
  std::array<Slot, std::size_t{2} * step> slots{};
  std::array<std::int64_t, step> ids{};
  std::array<float, step> values{};
  for (std::uint32_t first = 0; first < size_ && candidates_[first] <= last_candidate();
       first += step) {
    const std::uint32_t known = std::min(2 * step, size_ - first);
    const std::uint32_t count = std::min(step, known);
    for (std::uint32_t i = 0; i < known; ++i) slots[i] = static_cast<Slot>(candidates_[first + i]);
    for (std::uint32_t i = 0; i < count; ++i) ids[i] = table_->id(slots[i]);
    kernels_->score(*table_, {{slots.data(), known}, 0, count}, query_, values.data(), 0);
    offer_values({values.data(), count}, slots.data(), ids.data());
    scored_ += count;
  }
  size_ = 0;
}

}  // namespace roost::cpu
