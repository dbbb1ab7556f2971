// Objects as keys and values: format 1, which docs/storage.md describes.
#include "store/encoding.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "device/table_view.hpp"

namespace roost {
namespace {

static_assert(std::endian::native == std::endian::little, "values are stored as they lie");

constexpr char vector_tag = 'a';
constexpr char columns_tag = 'c';
constexpr std::size_t row_key_bytes = 1 + 8 + 4 + 8 + 1;

/// Most significant byte first, so that keys sort as their numbers do.
template <class T>
void append_number(std::string& key, T number) {
  for (int shift = 8 * sizeof(T) - 8; shift >= 0; shift -= 8)
    key += static_cast<char>(number >> shift);
}

std::uint64_t number_at(std::string_view key, std::size_t start) {
  std::uint64_t number = 0;
  for (const unsigned char byte : key.substr(start, 8)) number = number << 8 | byte;
  return number;
}

std::string_view bytes_of(const Tensor& tensor, std::size_t start, std::size_t size) {
  return {reinterpret_cast<const char*>(tensor.data()) + start, size};
}

void append_cell(std::string& value, const Column& column, std::size_t row) {
  if (const auto* numbers = std::get_if<Tensor>(&column.values)) {
    const std::size_t size = size_of(numbers->dtype());
    value += bytes_of(*numbers, numbers->size() == 1 ? 0 : row * size, size);
    return;
  }
  const auto& texts = std::get<Strings>(column.values);
  const std::string& text = texts[texts.size() == 1 ? 0 : row];
  const auto size = static_cast<std::uint32_t>(text.size());
  value.append(reinterpret_cast<const char*>(&size), sizeof size) += text;
}

void encode_rows(const RowChange& change, KeySink& sink) {
  std::string key = part_key(change.table_version, change.shard);
  const std::size_t prefix = key.size();
  const auto row_key = [&](std::int64_t id, char tag) -> const std::string& {
    key.resize(prefix);
    append_number(key, signed_cell(id));
    return key += tag;
  };
  for (const std::int64_t id : change.deleted) {
    sink.erase(row_key(id, vector_tag));
    sink.erase(row_key(id, columns_tag));
  }
  const auto& [ids, vectors, columns] = change.written;
  std::string value;
  for (std::size_t row = 0; row < ids.size(); ++row) {
    const std::int64_t id = ids.values<std::int64_t>()[row];
    if (vectors) {
      const std::size_t size = vectors->bytes() / ids.size();
      sink.put(row_key(id, vector_tag), bytes_of(*vectors, row * size, size));
    }
    value.clear();
    for (const Column& column : columns) append_cell(value, column, row);
    if (!columns.empty()) sink.put(row_key(id, columns_tag), value);
  }
}

void encode_pages(const RingChange& change, KeySink& sink) {
  const auto& [version, bytes, first_page, dropped] = change;
  for (std::size_t start = 0; start < bytes.bytes(); start += page_bytes) {
    sink.put(chunk_key(version, 0, first_page + start / page_bytes),
             bytes_of(bytes, start, std::min(page_bytes, bytes.bytes() - start)));
  }
  for (std::uint64_t page = dropped.first; page < dropped.second; ++page) {
    sink.erase(chunk_key(version, 0, page));
  }
}

void encode_removal(const Record& record, KeySink& sink) {
  sink.erase(std::string(record_prefix) + record.name);
  if (record.kind == ObjectKind::table || record.kind == ObjectKind::ring) {
    sink.erase_range(data_key(record.version), data_key(record.version + 1));
  }
  // Tensors are replaced often, and RocksDB is slow with many ranges.
  for (std::uint32_t field = 0; field < record.fields.size(); ++field) {
    const std::size_t chunks = ceil_div(record.fields[field].bytes(), chunk_bytes);
    for (std::size_t chunk = 0; chunk < chunks; ++chunk) {
      sink.erase(chunk_key(record.version, field, chunk));
    }
  }
}

}  // namespace

void encode(const Change& change, KeySink& sink) {
  std::visit(Overloaded{[&](const Binding& binding) {
                          encode_data(binding, sink);
                          sink.put(std::string(record_prefix) + binding.record->name,
                                   encode(*binding.record));
                        },
                        [&](const Removal& removal) { encode_removal(*removal.record, sink); },
                        [&](const RowChange& rows) { encode_rows(rows, sink); },
                        [&](const RingChange& pages) { encode_pages(pages, sink); }},
             change);
}

void encode_data(const Binding& binding, KeySink& sink) {
  for (std::uint32_t field = 0; field < binding.data.size(); ++field) {
    encode_field(binding.record->version, field, on_host(binding.data[field]), sink);
  }
}

void encode_field(std::uint64_t version, std::uint32_t field, const Tensor& data, KeySink& sink) {
  for (std::size_t start = 0; start < data.bytes(); start += chunk_bytes) {
    sink.put(chunk_key(version, field, start / chunk_bytes),
             bytes_of(data, start, std::min(chunk_bytes, data.bytes() - start)));
  }
}

std::size_t encoded_bytes(const Change& change) {
  if (const auto* binding = std::get_if<Binding>(&change)) {
    const Record& record = *binding->record;
    return 256 + (record.graph ? encode_graph(record).size() : 128 * record.fields.size()) +
           (binding->data.empty() ? 0 : record.field_bytes());
  }
  if (const auto* pages = std::get_if<RingChange>(&change)) {
    return pages->bytes.bytes() + 2 * row_key_bytes * ceil_div(pages->bytes.bytes(), page_bytes);
  }
  const auto* rows = std::get_if<RowChange>(&change);
  if (rows == nullptr) return 0;
  const auto& [ids, vectors, columns] = rows->written;
  std::size_t bytes = 2 * row_key_bytes * ids.size() + (vectors ? vectors->bytes() : 0);
  for (const Column& column : columns) {
    bytes += 8 * ids.size();
    const auto* texts = std::get_if<Strings>(&column.values);
    for (std::size_t row = 0; texts != nullptr && row < ids.size(); ++row) {
      bytes += (*texts)[texts->size() == 1 ? 0 : row].size();
    }
  }
  return bytes;
}

std::string data_key(std::uint64_t version) {
  std::string key(data_prefix);
  append_number(key, version);
  return key;
}

std::string part_key(std::uint64_t version, std::uint32_t part) {
  std::string key = data_key(version);
  append_number(key, part);
  return key;
}

std::string chunk_key(std::uint64_t version, std::uint32_t field, std::uint64_t chunk) {
  std::string key = part_key(version, field);
  append_number(key, chunk);
  return key;
}

std::uint64_t version_in(std::string_view key) {
  return number_at(key, data_prefix.size());
}

std::uint64_t chunk_in(std::string_view key) {
  const std::size_t start = data_prefix.size() + 8 + 4;
  if (key.size() != start + 8) damaged("a chunk's key is malformed");
  return number_at(key, start);
}

void damaged(std::string_view what) {
  fail(ErrorKind::unavailable, "the stored data is damaged: {}", what);
}

RowDecoder::RowDecoder(const Record& table, std::size_t batch_rows)
    : table_(table), batch_rows_(batch_rows) {}

bool RowDecoder::add(std::string_view key, std::string_view value) {
  const TableSpec& spec = table_.table;
  if (key.size() != row_key_bytes) damaged("a row's key is malformed");
  const std::int64_t id = signed_value(number_at(key, row_key_bytes - 9));
  const std::size_t vector_bytes = spec.dim * size_of(spec.dtype);
  if (awaits_columns_ ? key.back() != columns_tag || id != ids_.back()
                      : key.back() != vector_tag || value.size() != vector_bytes) {
    damaged(fmt::format("the row with id {} is incomplete", awaits_columns_ ? ids_.back() : id));
  }
  if (awaits_columns_) {
    add_columns(value);
  } else {
    if (ids_.empty()) {
      const auto rows = static_cast<std::int64_t>(batch_rows_);
      batch_ = {table_.name, {}, Tensor(spec.dtype, {rows, spec.dim})};
      for (const auto& [name, dtype] : spec.columns) {
        batch_.columns.push_back(dtype == DType::string ? Column{name, Strings()}
                                                        : Column{name, Tensor(dtype, {rows})});
      }
    }
    std::memcpy(batch_.vectors.data() + ids_.size() * vector_bytes, value.data(), vector_bytes);
    ids_.push_back(id);
  }
  awaits_columns_ = !awaits_columns_ && !spec.columns.empty();
  return !awaits_columns_ && ids_.size() == batch_rows_;
}

Upsert RowDecoder::take() {
  if (awaits_columns_) damaged(fmt::format("the row with id {} is incomplete", ids_.back()));
  if (ids_.empty()) return {table_.name};
  const auto cut = [&](Tensor& tensor) {
    Shape shape = tensor.shape();
    shape[0] = std::ssize(ids_);
    const auto whole = std::make_shared<Tensor>(tensor);
    tensor = Tensor(whole->dtype(), std::move(shape), {whole, whole->data()});
  };
  cut(batch_.vectors);
  for (Column& column : batch_.columns) {
    if (auto* numbers = std::get_if<Tensor>(&column.values)) cut(*numbers);
  }
  batch_.ids = std::exchange(ids_, {});
  return std::move(batch_);
}

void RowDecoder::add_columns(std::string_view value) {
  const auto next = [&](std::size_t size) {
    if (size > value.size())
      damaged(fmt::format("the columns of id {} are cut short", ids_.back()));
    const std::string_view taken = value.substr(0, size);
    value.remove_prefix(size);
    return taken;
  };
  for (Column& column : batch_.columns) {
    if (auto* numbers = std::get_if<Tensor>(&column.values)) {
      const std::size_t size = size_of(numbers->dtype());
      std::memcpy(numbers->data() + (ids_.size() - 1) * size, next(size).data(), size);
    } else {
      std::uint32_t size = 0;
      std::memcpy(&size, next(sizeof size).data(), sizeof size);
      std::get<Strings>(column.values).emplace_back(next(size));
    }
  }
}

}  // namespace roost
