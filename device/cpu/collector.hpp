// Keeps what one thread has found for one query, in bounded memory.
#pragma once

#include <algorithm>
#include <span>

#include "device/cpu/context.hpp"
#include "device/scratch.hpp"

namespace roost::cpu {

/// The `k` least values offered, as a heap with the greatest on top.
template <class T>
class Least {
 public:
  Least(Carver& carver, std::uint32_t k) : values_(carver.take<T>(k)), k_(k) {}

  /// Whether the `k`-th least has changed.
  bool offer(const T& value) {
    if (size_ < k_) {
      values_[size_++] = value;
      if (full()) std::make_heap(values_, values_ + size_);
      return full();
    }
    if (!(value < top())) return false;
    std::pop_heap(values_, values_ + size_);
    values_[size_ - 1] = value;
    std::push_heap(values_, values_ + size_);
    return true;
  }

  [[nodiscard]] bool full() const { return size_ == k_; }
  [[nodiscard]] const T& top() const { return values_[0]; }
  [[nodiscard]] std::span<T> values() const { return {values_, size_}; }

 private:
  T* values_;
  std::uint32_t k_;
  std::uint32_t size_ = 0;
};

/// Scoring a row costs a trip to memory, so it is put off until the bounds have done all that they
/// can, or the list of candidates is full.
class Collector {
 public:
  Collector(Carver& carver, const Context& context, const TableView& table, PackedQueries query,
            std::uint32_t k, float* cutoff);

  void offer_bound(Slot slot, Bound bound);

  void offer_value(Slot slot, float value) {
    const float key = flip_for_rank(table_->metric, value);
    if (!hits_.full() || key <= hits_.top().key) offer_hit({key, slot, table_->id(slot)});
  }

  /// Takes over the bounds and hits of another thread. They prune candidates, so they come first.
  void merge_cutoffs(const Collector& other);
  void merge_candidates(const Collector& other);

  /// Writes the hits, best first, and counts them.
  std::uint32_t finish(Hit* hits);

  [[nodiscard]] std::uint64_t scored() const { return scored_; }

 private:
  struct Candidate {
    float lower;
    Slot slot;
  };

  void offer_upper(float upper);
  void offer_hit(const Hit& hit);
  void add(Candidate candidate);
  void prune();
  void score_candidates();

  const Kernels* kernels_;
  const TableView* table_;
  PackedQueries query_;
  float* cutoff_;
  Least<float> uppers_;
  Least<Hit> hits_;
  std::uint32_t capacity_;
  Candidate* candidates_;
  std::uint32_t size_ = 0;
  std::uint64_t scored_ = 0;
};

}  // namespace roost::cpu
