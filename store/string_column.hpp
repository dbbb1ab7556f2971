// The text of a string column. The device holds a number for each row, and the host each text once.
#pragma once

#include <absl/container/node_hash_map.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/table_view.hpp"

namespace roost {

class StringColumn {
 public:
  /// Gives a row, or the one after the last, its text. Returns the cell that stands for it.
  Cell assign(Slot slot, const std::string& text);

  /// Mirrors a delete: `removed` go, `moves` fill their places, and `rows` remain.
  void remove(std::span<const Slot> removed, std::span<const RowMove> moves, std::size_t rows);

  [[nodiscard]] const std::string& at(Slot slot) const { return *entries_[cells_[slot]].text; }
  [[nodiscard]] std::optional<Cell> find(const std::string& text) const;

  /// Appends a bitmap of the cells whose text meets `test`.
  template <class Test>
  void append_bitmap(std::vector<std::uint64_t>& words, Test test) const {
    const std::size_t start = words.size();
    words.resize(start + entries_.size() / 64 + 1);
    for (const auto& [text, cell] : by_text_) {
      if (test(text)) words[start + cell / 64] |= std::uint64_t{1} << (cell % 64);
    }
  }

 private:
  struct Entry {
    const std::string* text = nullptr;
    std::uint32_t rows = 0;
  };

  void release(std::uint32_t cell);

  absl::node_hash_map<std::string, std::uint32_t> by_text_;
  std::vector<Entry> entries_;
  std::vector<std::uint32_t> free_cells_;
  std::vector<std::uint32_t> cells_;
};

}  // namespace roost
