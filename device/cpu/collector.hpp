// Keeps what one thread has found for one query, in bounded memory.
#pragma once

#include <algorithm>
#include <span>

#include "device/cpu/context.hpp"
#include "device/scratch.hpp"

namespace roost::cpu {

/// A hit as one number, in the order of the ranking.
__extension__ using RankedHit = unsigned __int128;

/// The `k` least values offered. They are sorted in batches, which vectorises where a heap cannot.
template <class T>
class Least {
 public:
  Least(Carver& carver, std::uint32_t k, T none)
      : k_(k),
        capacity_(k + std::max(k / 2, 6U)),
        values_(carver.take<T>(capacity_)),
        limit_(none) {}

  /// Whether `limit` has fallen.
  bool offer(T value) {
    if (!(value < limit_)) return false;
    values_[size_++] = value;
    return (size_ == k_ || size_ == capacity_) && settle();
  }

  /// Sorts the values and keeps `k`. Says whether there are that many.
  bool settle();

  /// No less than the `k`-th least.
  [[nodiscard]] T limit() const { return limit_; }
  [[nodiscard]] std::span<const T> values() const { return {values_, size_}; }

 private:
  std::uint32_t k_;
  std::uint32_t capacity_;
  std::uint32_t size_ = 0;
  T* values_;
  T limit_;
};

/// Scoring a row costs a trip to memory, so it is put off until the bounds have done all that they
/// can, or the list of candidates is full.
class Collector {
 public:
  Collector(Carver& carver, const Context& context, const TableView& table, PackedQueries query,
            std::uint32_t k, float* cutoff);

  void offer_bound(Slot slot, Bound bound);

  /// Offers exact values, with the slot and the id of each.
  void offer_values(std::span<const float> values, const Slot* slots, const std::int64_t* ids);

  /// Takes over the bounds and hits of another thread. They prune candidates, so they come first.
  void merge_cutoffs(const Collector& other);
  void merge_candidates(const Collector& other);

  /// Writes the hits, best first, and counts them.
  std::uint32_t finish(Hit* hits);

  [[nodiscard]] std::uint64_t scored() const { return scored_; }

 private:
  /// The lower bound above the slot, so that candidates sort as numbers.
  using Candidate = std::uint64_t;

  void cut_by_uppers();
  void cut_by_hits();
  [[nodiscard]] Candidate last_candidate() const;
  void add(Candidate candidate);
  void prune();
  void score_candidates();

  const Kernels* kernels_;
  const TableView* table_;
  PackedQueries query_;
  float* cutoff_;
  Least<float> uppers_;
  Least<RankedHit> hits_;
  std::uint32_t capacity_;
  Candidate* candidates_;
  std::uint32_t size_ = 0;
  std::uint64_t scored_ = 0;
};

}  // namespace roost::cpu
