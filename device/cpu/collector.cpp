// Keeps what one thread has found for one query, in bounded memory.
#include "device/cpu/collector.hpp"

#include <array>

namespace roost::cpu {

Collector::Collector(Carver& carver, const Context& context, const TableView& table,
                     PackedQueries query, std::uint32_t k, float* cutoff)
    : kernels_(&context.kernels),
      table_(&table),
      query_(query),
      cutoff_(cutoff),
      uppers_(carver, k),
      hits_(carver, k),
      capacity_(1024 + 16 * std::min(k, 1024U) + 2 * k),
      candidates_(carver.take<Candidate>(capacity_)) {}

void Collector::offer_bound(Slot slot, Bound bound) {
  offer_upper(bound.upper);
  add({bound.lower, slot});
}

void Collector::merge_cutoffs(const Collector& other) {
  *cutoff_ = std::min(*cutoff_, *other.cutoff_);
  for (const float upper : other.uppers_.values()) offer_upper(upper);
  for (const Hit& hit : other.hits_.values()) offer_hit(hit);
  scored_ += other.scored_;
}

void Collector::merge_candidates(const Collector& other) {
  for (const Candidate& candidate : std::span(other.candidates_, other.size_)) add(candidate);
}

std::uint32_t Collector::finish(Hit* hits) {
  prune();
  score_candidates();
  Hit* end = std::ranges::copy(hits_.values(), hits).out;
  std::sort(hits, end);
  return end - hits;
}

void Collector::offer_upper(float upper) {
  if (!uppers_.offer(upper)) return;
  *cutoff_ = std::min(*cutoff_, cutoff_for_bound(table_->metric, *query_.meta, uppers_.top()));
}

void Collector::offer_hit(const Hit& hit) {
  if (!hits_.offer(hit)) return;
  *cutoff_ = std::min(*cutoff_, cutoff_for_key(table_->metric, *query_.meta, hits_.top().key));
}

void Collector::add(Candidate candidate) {
  if (candidate.lower > *cutoff_) return;
  candidates_[size_++] = candidate;
  if (size_ < capacity_) return;
  prune();
  if (size_ > capacity_ / 2) score_candidates();
}

void Collector::prune() {
  const float cutoff = *cutoff_;
  std::uint32_t kept = 0;
  for (const Candidate candidate : std::span(candidates_, size_)) {
    candidates_[kept] = candidate;
    kept += candidate.lower <= cutoff ? 1 : 0;
  }
  size_ = kept;
}

void Collector::score_candidates() {
  // An exact value cuts deeper than a bound, so the likeliest rows go first and spare most others.
  std::ranges::sort(candidates_, candidates_ + size_, {}, &Candidate::lower);
  constexpr std::uint32_t step = 8;
  std::array<Slot, std::size_t{2} * step> slots{};
  std::array<float, step> values{};
  for (std::uint32_t first = 0; first < size_ && candidates_[first].lower <= *cutoff_;
       first += step) {
    const std::uint32_t known = std::min(2 * step, size_ - first);
    const std::uint32_t count = std::min(step, known);
    for (std::uint32_t i = 0; i < known; ++i) slots[i] = candidates_[first + i].slot;
    kernels_->score(*table_, {{slots.data(), known}, 0, count}, query_, values.data(), 0);
    for (std::uint32_t i = 0; i < count; ++i) offer_value(slots[i], values[i]);
    scored_ += count;
  }
  size_ = 0;
}

}  // namespace roost::cpu
