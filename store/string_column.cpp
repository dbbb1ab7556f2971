// The text of a string column. The device holds a number for each row, and the host each text once.
#include "store/string_column.hpp"

namespace roost {

Cell StringColumn::assign(Slot slot, const std::string& text) {
  const auto [known, is_new] = by_text_.try_emplace(text);
  if (is_new) {
    if (free_cells_.empty()) {
      known->second = entries_.size();
      entries_.emplace_back();
    } else {
      known->second = free_cells_.back();
      free_cells_.pop_back();
    }
    entries_[known->second].text = &known->first;
  }
  const std::uint32_t cell = known->second;
  ++entries_[cell].rows;
  if (slot == cells_.size()) {
    cells_.push_back(cell);
  } else {
    release(std::exchange(cells_[slot], cell));
  }
  return cell;
}

void StringColumn::remove(std::span<const Slot> removed, std::span<const RowMove> moves,
                          std::size_t rows) {
  for (const Slot slot : removed) release(cells_[slot]);
  for (const auto [from, to] : moves) cells_[to] = cells_[from];
  cells_.resize(rows);
  if (rows == 0) *this = {};
}

std::optional<Cell> StringColumn::find(const std::string& text) const {
  const auto found = by_text_.find(text);
  return found == by_text_.end() ? std::nullopt : std::optional<Cell>(found->second);
}

void StringColumn::release(std::uint32_t cell) {
  if (--entries_[cell].rows > 0) return;
  by_text_.erase(by_text_.find(*entries_[cell].text));
  free_cells_.push_back(cell);
}

}  // namespace roost
