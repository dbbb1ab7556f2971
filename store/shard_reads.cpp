// How a table shard selects rows, reads them, and measures distances to them.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/text.hpp"
#include "device/scratch.hpp"
#include "roost/limits.hpp"
#include "store/cells.hpp"
#include "store/table_shard.hpp"

namespace roost {

Rows TableShard::get(const GetRows& request) {
  const Tensor all_ids = checked_ids(request.ids);
  check_reply_size(all_ids.size(), storage_.view().vector_bytes);
  std::vector<std::int64_t> ids;
  std::ranges::copy_if(all_ids.values<std::int64_t>(), std::back_inserter(ids),
                       [&](std::int64_t id) { return shard_of(id, spec_.shards) == shard_; });
  if (!request.skip_missing) return read_whole(existing_slots(ids));
  std::vector<Slot> slots = index_.find(ids);
  std::erase(slots, no_slot);
  return read_whole(slots);
}

RowChange TableShard::dump() {
  std::vector<Slot> slots(rows());
  std::iota(slots.begin(), slots.end(), 0);
  Rows all = read_whole(slots);
  return {version_, shard_, {all.ids, all.vectors, std::move(all.columns)}};
}

DistanceMatrix TableShard::distances(const Distances& request) {
  const Tensor queries = checked_queries(spec_, request.queries);
  const auto program = compile(request.rows.where);
  std::vector<Slot> slots;
  Selected selected{};
  if (request.rows.ids) {
    slots = index_.find(checked_ids(*request.rows.ids).values<std::int64_t>());
    std::erase(slots, no_slot);
    check_reply_size(slots.size(), sizeof(std::int64_t));
    selected = listed(slots);
  } else {
    if (!by_id_) by_id_ = listed(index_.by_id().slots);
    selected.rows = by_id_->rows;
  }
  if (program) {
    selected = filtered(std::move(selected), program);
    slots = download(selected.rows);
  }

  const auto count = static_cast<std::uint32_t>(queries.shape()[0]);
  check_reply_size(selected.rows.count, count * sizeof(float));
  DistanceMatrix reply{Tensor(DType::int64, {selected.rows.count})};
  const auto ids = reply.ids.values<std::int64_t>();
  if (request.rows.ids || program) {
    std::ranges::transform(slots, ids.begin(), [&](Slot slot) { return index_.id(slot); });
  } else {
    std::copy_n(index_.by_id().ids.data(), ids.size(), ids.data());
  }
  reply.matrix = count == 0 || ids.empty()
                     ? Tensor(DType::float32, {count, selected.rows.count})
                     : device_.distances(storage_.view(), selected.rows,
                                         {queries.values<float>().data(), count});
  return reply;
}

RowArray TableShard::find_array(const std::string& name) const {
  if (name == "id") return {id_column, DType::int64, sizeof(std::int64_t)};
  if (name == "vector") {
    const TableView& view = storage_.view();
    return {RowArray::vectors, spec_.dtype, view.dim * view.element_bytes()};
  }
  const std::uint32_t column = column_index(spec_, name);
  const DType dtype = spec_.columns[column].dtype;
  if (dtype == DType::string) invalid("column {} holds strings, not numbers", quote(name));
  return {column + 1, dtype, static_cast<std::uint32_t>(size_of(dtype))};
}

Buffer TableShard::copy_array(RowArray array) {
  Buffer buffer = device_.pool().allocate(std::size_t{rows()} * array.row_bytes);
  if (rows() > 0) device_.copy_array(storage_.view(), rows(), array, buffer.data());
  return buffer;
}

std::optional<FilterProgram> TableShard::compile(const std::optional<Condition>& where) const {
  return where ? std::optional(compile_filter(*where, spec_, strings_)) : std::nullopt;
}

TableShard::Selected TableShard::select(const std::optional<Tensor>& ids,
                                        const std::optional<Condition>& where) {
  auto program = compile(where);
  if (!ids) return filtered({{nullptr, rows()}}, program);
  const Tensor checked = checked_ids(*ids);
  const auto wanted = checked.values<std::int64_t>();
  // Some ids are looked up on the host. Many are cheaper to match in a pass on the device, which
  // has a fixed cost as well.
  const std::size_t per_lookup = device_.traits().rows_per_lookup;
  if (wanted.size() <= rows() / per_lookup + per_lookup ||
      wanted.size() > std::size_t{4} * rows()) {
    return filtered(listed(index_.find_distinct(wanted)), program);
  }
  const std::size_t places = std::bit_ceil(2 * wanted.size());
  const Buffer buffer = device_.pool().allocate<Cell>(places);
  const CellSet set{buffer.data<Cell>(), places - 1, set_seed_};
  device_.fill_set(set, wanted);
  if (!program) program.emplace();
  program->ops.push_back({FilterOp::Kind::in_set, id_column});
  if (where) program->ops.push_back({FilterOp::Kind::both});
  return filtered({{nullptr, rows()}}, program, set);
}

TableShard::Selected TableShard::listed(std::span<const Slot> slots) {
  Buffer buffer = device_.pool().allocate<Slot>(slots.size());
  device_.upload(buffer.data(), slots.data(), slots.size_bytes());
  return {{buffer.data<Slot>(), static_cast<std::uint32_t>(slots.size())}, std::move(buffer)};
}

TableShard::Selected TableShard::filtered(Selected from,
                                          const std::optional<FilterProgram>& program,
                                          CellSet set) {
  if (!program || from.rows.count == 0) return from;
  FilterOp* ops = nullptr;
  std::uint64_t* words = nullptr;
  Slot* passed = nullptr;
  Buffer buffer = carve(device_.pool(), [&](Carver& carver) {
    ops = carver.take<FilterOp>(program->ops.size());
    words = carver.take<std::uint64_t>(program->words.size());
    passed = carver.take<Slot>(from.rows.count);
  });
  device_.upload(ops, program->ops.data(), std::span(program->ops).size_bytes());
  device_.upload(words, program->words.data(), std::span(program->words).size_bytes());
  const Filter filter{ops, static_cast<std::uint32_t>(program->ops.size()), words, set};
  const std::uint32_t count = device_.filter(storage_.view(), from.rows, filter, passed);
  return {{passed, count}, std::move(buffer)};
}

std::vector<Slot> TableShard::download(RowSet rows) {
  std::vector<Slot> slots(rows.count);
  if (slots.empty()) return slots;
  device_.download(slots.data(), rows.slots, std::span(slots).size_bytes());
  device_.wait();
  return slots;
}

std::vector<Slot> TableShard::existing_slots(std::span<const std::int64_t> ids) const {
  std::vector<Slot> slots = index_.find(ids);
  const auto missing = std::ranges::find(slots, no_slot);
  if (missing != slots.end()) {
    fail(ErrorKind::not_found, "there is no row with id {}", ids[missing - slots.begin()]);
  }
  return slots;
}

Rows TableShard::read_whole(std::span<const Slot> slots) {
  std::vector<std::uint32_t> columns(spec_.columns.size());
  std::iota(columns.begin(), columns.end(), 0);
  Rows whole{Tensor(DType::int64, {std::ssize(slots)}),
             Tensor(spec_.dtype, {std::ssize(slots), spec_.dim})};
  std::ranges::transform(slots, whole.ids.values<std::int64_t>().begin(),
                         [&](Slot slot) { return index_.id(slot); });
  whole.columns = read(slots, columns, &whole.vectors);
  return whole;
}

std::vector<Column> TableShard::read(std::span<const Slot> slots,
                                     std::span<const std::uint32_t> columns, Tensor* vectors) {
  std::vector<std::uint32_t> numeric;
  std::size_t text_bytes = 0;
  for (const std::uint32_t c : columns) {
    if (spec_.columns[c].dtype != DType::string) {
      numeric.push_back(c + 1);
    } else {
      for (const Slot slot : slots) text_bytes += strings_[c].at(slot).size() + sizeof(std::string);
    }
  }
  check_reply_size(text_bytes + slots.size() * numeric.size() * sizeof(Cell), 1);
  std::vector<Cell> cells(slots.size() * numeric.size());
  device_.read_rows(storage_.view(),
                    {slots, vectors != nullptr ? vectors->data() : nullptr, numeric, cells.data()});

  std::vector<Column> result;
  std::size_t next = 0;
  for (const std::uint32_t c : columns) {
    const auto& [name, dtype] = spec_.columns[c];
    if (dtype != DType::string) {
      const Cell* first = cells.empty() ? nullptr : &cells[next++];
      result.push_back({name, decode_cells(dtype, first, slots.size(), numeric.size())});
      continue;
    }
    Strings texts;
    texts.reserve(slots.size());
    for (const Slot slot : slots) texts.push_back(strings_[c].at(slot));
    result.push_back({name, std::move(texts)});
  }
  return result;
}

}  // namespace roost
