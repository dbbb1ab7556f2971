// Which id is in which slot.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>
#include <vector>

#include "device/table_view.hpp"

namespace roost {

inline constexpr Slot no_slot = ~Slot{0};

class RowIndex {
 public:
  struct Order {
    std::vector<std::int64_t> ids;
    std::vector<Slot> slots;
  };

  [[nodiscard]] std::uint32_t size() const { return ids_.size(); }
  [[nodiscard]] std::int64_t id(Slot slot) const { return ids_[slot]; }

  /// The slot of each id, or `no_slot`.
  [[nodiscard]] std::vector<Slot> find(std::span<const std::int64_t> ids) const;

  /// The slots of those ids that are present, each once, rising.
  [[nodiscard]] std::vector<Slot> find_distinct(std::span<const std::int64_t> ids) const;

  void reserve(std::size_t rows);

  /// Adds the ids whose slots, which count up from `size()`, are new.
  void add(std::span<const std::int64_t> ids, std::span<const Slot> slots);

  /// Removes rising slots. The last rows fill the gaps, by the moves that it returns.
  std::vector<RowMove> remove(std::span<const Slot> slots);

  /// All rows by id. After a few writes it is mended, not sorted anew.
  const Order& by_id();

 private:
  void note_change(std::int64_t id);
  void mend_order();

  absl::flat_hash_map<std::int64_t, Slot> slots_;
  std::vector<std::int64_t> ids_;
  std::optional<Order> order_;
  Order spare_order_;
  std::vector<std::int64_t> changed_ids_;
};

}  // namespace roost
