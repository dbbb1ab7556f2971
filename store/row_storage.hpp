// The device memory of a table shard: pages that are added and dropped without moving any row.
#pragma once

#include <span>
#include <vector>

#include "device/device.hpp"
#include "roost/reply.hpp"

namespace roost {

class RowStorage {
 public:
  RowStorage(Device& device, const TableSpec& spec);

  [[nodiscard]] const TableView& view() const { return view_; }
  [[nodiscard]] std::size_t bytes() const;

  /// Makes room for `rows` in all, or throws `exhausted` and holds no more than before.
  void reserve(std::size_t rows);

  /// Gives back the extents that `rows` do not reach.
  void shrink(std::size_t rows);

  /// Sets the centre that rows are packed about from now on.
  void set_centre(std::span<const float> centre, float norm);

 private:
  /// Consecutive pages in one buffer, where each array runs on from page to page.
  struct Extent {
    Buffer buffer;
    std::size_t pages;
  };

  void grow(std::size_t pages);
  void add_extent(std::size_t pages);
  void drop_extent();
  [[nodiscard]] std::size_t page_bytes() const;

  Device& device_;
  TableView view_{};
  Buffer transform_;
  Buffer page_table_;
  std::vector<Page> pages_;
  std::vector<Extent> extents_;
};

}  // namespace roost
