// One device's share of a table. Its methods are in shard_writes, shard_reads and shard_search.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "store/centre.hpp"
#include "store/compile_filter.hpp"
#include "store/row_index.hpp"
#include "store/row_storage.hpp"
#include "store/schema.hpp"

namespace roost {

/// Every shard is given the whole request, and attends to the ids that fall to it.
class TableShard {
 public:
  TableShard(Device& device, TableSpec spec, std::uint32_t shard);

  [[nodiscard]] const TableSpec& spec() const { return spec_; }
  [[nodiscard]] std::uint32_t rows() const { return index_.size(); }
  [[nodiscard]] std::size_t bytes() const { return storage_.bytes(); }
  [[nodiscard]] bool is_broken() const { return broken_; }
  /// Whether a write of that many rows may also pack all the others again.
  [[nodiscard]] bool may_repack(std::size_t incoming) const {
    return centre_.review_is_due(rows(), incoming);
  }

  // A write has two steps. `prepare` checks it and reserves memory, and changes no row. Either
  // `commit` or `abort` follows before any other call, while the request's tensors are alive.
  void prepare(const Upsert& request);
  void prepare(const Update& request);
  void prepare(const DeleteRows& request);
  Count commit();
  void abort();

  Rows get(const GetRows& request);
  DistanceMatrix distances(const Distances& request);

  /// Answers searches of the same rows in shared scans. A bad one gets its error, alone.
  std::vector<std::variant<Hits, Error>> search(std::span<const Search* const> requests,
                                                Found& scratch);

 private:
  struct PreparedWrite {
    WriteRows rows;
    std::vector<Slot> slots;
    std::vector<std::uint32_t> columns;
    std::vector<Cell> cells;
  };

  struct PreparedDelete {
    std::vector<Slot> slots;
  };

  /// A set of rows, and the buffer that lists them.
  struct Selected {
    RowSet rows;
    Buffer buffer;
  };

  struct Asker;

  void stage(WriteRows rows, std::vector<Slot> slots);
  Count apply(PreparedWrite& write);
  Count apply(PreparedDelete& removal);
  void review_centre(const Tensor* incoming);

  [[nodiscard]] std::optional<FilterProgram> compile(const std::optional<Condition>& where) const;
  /// Each row once, by slot.
  Selected select(const std::optional<Tensor>& ids, const std::optional<Condition>& where);
  Selected listed(std::span<const Slot> slots);
  Selected filtered(Selected from, const std::optional<FilterProgram>& program, CellSet set = {});
  std::vector<Slot> download(RowSet rows);
  [[nodiscard]] std::vector<Slot> existing_slots(std::span<const std::int64_t> ids) const;
  std::vector<Column> read(std::span<const Slot> slots, std::span<const std::uint32_t> columns,
                           Tensor* vectors);

  void scan(std::span<Asker> askers, RowSet rows, Found& found);
  Hits reply_to(Asker& asker);

  Device& device_;
  TableSpec spec_;
  std::uint32_t shard_;
  RowStorage storage_;
  RowIndex index_;
  Centre centre_;
  /// One for each column; unused for numbers.
  std::vector<StringColumn> strings_;
  std::variant<PreparedDelete, PreparedWrite> prepared_;
  /// `index_.by_id()` on the device, until rows come or go.
  std::optional<Selected> by_id_;
  /// Ids are users' input, so they must not be able to choose their places in a set.
  std::uint64_t set_seed_;
  bool broken_ = false;
};

/// Throws `exhausted` if a reply of `count` items of `item_bytes` would be past the limit.
void check_reply_size(std::size_t count, std::size_t item_bytes);

}  // namespace roost
