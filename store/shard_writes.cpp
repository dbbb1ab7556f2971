// A table shard's upserts, updates and deletes.
#include <algorithm>
#include <random>

#include "core/text.hpp"
#include "roost/limits.hpp"
#include "store/cells.hpp"
#include "store/table_shard.hpp"

namespace roost {

TableShard::TableShard(Device& device, TableSpec spec, std::uint32_t shard)
    : device_(device),
      spec_(std::move(spec)),
      shard_(shard),
      storage_(device, spec_),
      centre_(spec_.dim, spec_.metric),
      strings_(spec_.columns.size()),
      set_seed_(mix(std::random_device()())) {}

void TableShard::prepare(const Upsert& request) {
  WriteRows write = checked_rows(spec_, shard_, request.ids, &request.vectors, request.columns);
  const auto ids = write.ids.values<std::int64_t>();
  std::vector<Slot> slots = index_.find(ids);

  const auto first_new = std::ranges::find(slots, no_slot);
  if (first_new != slots.end() && write.columns.size() < spec_.columns.size()) {
    const auto missing = std::ranges::find_if(spec_.columns, [&](const ColumnSpec& column) {
      return std::ranges::count(write.columns, column.name, &Column::name) == 0;
    });
    invalid("id {} is new, so it needs a value for column {}", ids[first_new - slots.begin()],
            quote(missing->name));
  }
  std::int64_t total = rows();
  for (Slot& slot : slots) {
    if (slot == no_slot) slot = total++;
  }
  if (total > Limits::shard_rows) {
    fail(ErrorKind::exhausted, "a shard would have {} rows; the limit is {}", total,
         Limits::shard_rows);
  }
  storage_.reserve(total);
  index_.reserve(total);
  stage(std::move(write), std::move(slots));
}

void TableShard::prepare(const Update& request) {
  if (request.columns.empty()) invalid("an update needs at least one column");
  WriteRows write = checked_rows(spec_, shard_, request.ids, nullptr, request.columns);
  std::vector<Slot> slots = existing_slots(write.ids.values<std::int64_t>());
  stage(std::move(write), std::move(slots));
}

void TableShard::prepare(const DeleteRows& request) {
  const auto& [ids, where] = request.rows;
  if (where) {
    prepared_ = PreparedDelete{download(select(ids, where).rows)};
  } else if (ids) {
    prepared_ = PreparedDelete{index_.find_distinct(checked_ids(*ids).values<std::int64_t>())};
  } else {
    invalid("a delete needs ids or a condition");
  }
}

Count TableShard::commit() {
  try {
    auto prepared = std::exchange(prepared_, {});
    return std::visit([&](auto& write) { return apply(write); }, prepared);
  } catch (...) {
    // The host's index and the device's rows may now disagree.
    broken_ = true;
    fail(ErrorKind::unavailable, "a write failed halfway: {}", current_error().what());
  }
}

void TableShard::abort() {
  prepared_ = {};
  storage_.shrink(rows());
}

void TableShard::stage(WriteRows rows, std::vector<Slot> slots) {
  PreparedWrite write{std::move(rows), std::move(slots), {id_column}};
  const std::size_t count = write.slots.size();
  const std::size_t stride = write.rows.columns.size() + 1;
  write.cells.resize(count * stride);
  encode_cells(write.rows.ids, write.cells.data(), count, stride);
  for (const Column& column : write.rows.columns) {
    if (const auto* numbers = std::get_if<Tensor>(&column.values)) {
      encode_cells(*numbers, &write.cells[write.columns.size()], count, stride);
    }
    write.columns.push_back(column_index(spec_, column.name) + 1);
  }
  prepared_ = std::move(write);
}

Count TableShard::apply(PreparedWrite& write) {
  const std::size_t count = write.slots.size();
  const std::size_t stride = write.columns.size();
  for (std::size_t c = 1; c < stride; ++c) {
    const auto* texts = std::get_if<Strings>(&write.rows.columns[c - 1].values);
    for (std::size_t i = 0; texts != nullptr && i < count; ++i) {
      write.cells[i * stride + c] = strings_[write.columns[c] - 1].assign(
          write.slots[i], (*texts)[texts->size() == 1 ? 0 : i]);
    }
  }
  const std::optional<Tensor>& vectors = write.rows.vectors;
  if (vectors && may_repack(count)) {
    review_centre(&*vectors);
  } else if (vectors) {
    centre_.note_changes(count);
  }
  device_.write_rows(storage_.view(), {write.slots, vectors ? vectors->data() : nullptr,
                                       write.columns, write.cells.data()});
  const std::uint32_t rows_before = rows();
  index_.add(write.rows.ids.values<std::int64_t>(), write.slots);
  if (rows() != rows_before) by_id_.reset();
  return {static_cast<std::int64_t>(count)};
}

Count TableShard::apply(PreparedDelete& removal) {
  if (removal.slots.empty()) return {0};
  by_id_.reset();
  const std::vector<RowMove> moves = index_.remove(removal.slots);
  for (std::size_t c = 0; c < strings_.size(); ++c) {
    if (spec_.columns[c].dtype == DType::string) strings_[c].remove(removal.slots, moves, rows());
  }
  device_.move_rows(storage_.view(), moves);
  storage_.shrink(rows());
  centre_.note_changes(removal.slots.size());
  return {std::ssize(removal.slots)};
}

void TableShard::review_centre(const Tensor* incoming) {
  const std::size_t total = rows() + (incoming != nullptr ? incoming->shape()[0] : 0);
  const std::size_t count = std::min(total, Centre::sample_rows);
  const std::size_t row_bytes = spec_.dim * size_of(spec_.dtype);
  Tensor sample(spec_.dtype, {static_cast<std::int64_t>(count), spec_.dim});
  std::vector<Slot> slots;
  for (std::size_t i = 0; i < count; ++i) {
    // One row from each stretch, at a place that no period in the data can line up with.
    const std::size_t row = i * total / count + mix(i) % (total / count);
    if (row < rows()) {
      slots.push_back(row);
    } else {
      std::copy_n(incoming->data() + (row - rows()) * row_bytes, row_bytes,
                  sample.data() + i * row_bytes);
    }
  }
  read(slots, {}, &sample);
  sample = sample.as(DType::float32);
  if (!centre_.review(sample.values<float>(), total)) return;
  storage_.set_centre(centre_.values());
  device_.repack(storage_.view(), rows());
}

}  // namespace roost
