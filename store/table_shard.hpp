// One device's share of a table. Its methods are in shard_writes, shard_reads and shard_search.
#pragma once

#include <list>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "store/centre.hpp"
#include "store/compile_filter.hpp"
#include "store/inputs.hpp"
#include "store/row_index.hpp"
#include "store/row_storage.hpp"

namespace roost {

/// Every shard is given the whole request, and attends to the ids that fall to it.
class TableShard {
 public:
  /// `version` is the table's, for the log.
  TableShard(Device& device, TableSpec spec, std::uint64_t version, std::uint32_t shard);

  [[nodiscard]] const TableSpec& spec() const { return spec_; }
  [[nodiscard]] std::uint32_t rows() const { return index_.size(); }
  [[nodiscard]] std::size_t bytes() const { return storage_.bytes(); }
  [[nodiscard]] bool is_broken() const { return broken_; }
  /// Whether a write of that many rows may also pack all the others again.
  [[nodiscard]] bool may_repack(std::size_t incoming) const {
    return centre_.review_is_due(rows(), incoming);
  }

  // A write has two steps. `prepare` checks it and reserves memory, and changes no row. `commit` or
  // `abort` ends the oldest prepared write, whose request's tensors must still be alive. A write
  // may be prepared behind others only if it `is_blind`, or they touch none of its ids.
  void prepare(const Upsert& request);
  void prepare(const Update& request);
  void prepare(const DeleteRows& request);
  Count commit();
  void abort();

  /// What the newest prepared write will do, for the log. If this throws, that write is dropped.
  RowChange prepared_change();
  /// A change that would write all of the rows.
  RowChange dump();

  Rows get(const GetRows& request);
  DistanceMatrix distances(const Distances& request);

  /// Answers searches of the same rows in shared scans. A bad one gets its error, alone.
  std::vector<std::variant<Hits, Error>> search(std::span<const Search* const> requests,
                                                Found& scratch);
  /// As `Store::search`.
  Hits search_on_device(const float* queries, std::int64_t count, std::int64_t k, Found& scratch);

  /// What `name` stands for in `Store::read_arrays`, and a dense copy of it.
  [[nodiscard]] RowArray find_array(const std::string& name) const;
  Buffer copy_array(RowArray array);

 private:
  struct Prepared {
    WriteRows rows;
    bool is_delete = false;
    /// Unknown while writes ahead of this one may still move rows.
    std::optional<std::vector<Slot>> slots;
    std::size_t new_rows = 0;
    std::vector<std::uint32_t> columns;
    std::vector<Cell> cells;
  };

  /// A set of rows, and the buffer that lists them.
  struct Selected {
    RowSet rows;
    Buffer buffer;
  };

  struct Asker;

  /// The slot of each id, with the next free ones for new ids, which it counts.
  std::vector<Slot> assign_slots(const Tensor& ids, std::size_t& new_rows) const;
  void stage(WriteRows rows, std::vector<Slot> slots, std::size_t new_rows);
  Prepared take_oldest();
  Count apply_write(Prepared& write);
  Count apply_delete(const Prepared& removal);
  void review_centre(const Tensor* incoming);

  [[nodiscard]] std::optional<FilterProgram> compile(const std::optional<Condition>& where) const;
  /// Each row once, by slot.
  Selected select(const std::optional<Tensor>& ids, const std::optional<Condition>& where);
  Selected listed(std::span<const Slot> slots);
  Selected filtered(Selected from, const std::optional<FilterProgram>& program, CellSet set = {});
  std::vector<Slot> download(RowSet rows);
  [[nodiscard]] std::vector<Slot> existing_slots(std::span<const std::int64_t> ids) const;
  Rows read_whole(std::span<const Slot> slots);
  std::vector<Column> read(std::span<const Slot> slots, std::span<const std::uint32_t> columns,
                           Tensor* vectors);

  void scan(std::span<Asker> askers, RowSet rows, Found& found, bool on_device);
  Hits reply_to(Asker& asker);

  Device& device_;
  TableSpec spec_;
  std::uint64_t version_;
  std::uint32_t shard_;
  RowStorage storage_;
  RowIndex index_;
  Centre centre_;
  /// One for each column; unused for numbers.
  std::vector<StringColumn> strings_;
  std::list<Prepared> prepared_;
  /// Rows that prepared writes may add, and that storage keeps room for.
  std::size_t promised_rows_ = 0;
  /// `index_.by_id()` on the device, until rows come or go.
  std::optional<Selected> by_id_;
  /// Ids are users' input, so they must not be able to choose their places in a set.
  std::uint64_t set_seed_;
  bool broken_ = false;
};

}  // namespace roost
