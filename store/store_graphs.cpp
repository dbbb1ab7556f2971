// What the run of a graph asks of a store.
#include "store/store.hpp"
#include "store/table_shard.hpp"

namespace roost {
namespace {

constexpr std::size_t large_bytes = std::size_t{2} << 20;

template <class Work>
auto naming(const Record& record, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw about(record, error);
  }
}

}  // namespace

Held Store::hold(const Record& record, std::size_t field) {
  return naming(record, [&] { return tensors_.hold(record, field); });
}

Value Store::read(const Record& record, const GetOptions& options) {
  return naming(record, [&] { return tensors_.get(record, 0, options); });
}

Held Store::find_derived(const DerivedKey& key) {
  return derived_.find(key);
}

Held Store::keep_derived(const DerivedKey& key, Buffer buffer) {
  return derived_.keep(key, std::move(buffer));
}

void Store::note_packed(const Record& record, std::size_t field, const DerivedKey& key,
                        Unpack unpack) {
  // Other tensors are there to be read as they are, too.
  if (record.kind != ObjectKind::graph) return;
  if (unpack && tensors_.attach(record, field, derived_.at(key), std::move(unpack))) {
    derived_.before_dropping(
        key, [this, version = record.version, field] { tensors_.detach(version, field); });
  }
  tensors_.shed(record, field);
  // The room that a large weight was packed in would otherwise stay with the process.
  if (device_->traits().memory == Memory::host && record.fields[field].bytes() >= large_bytes) {
    device_->pool().trim(0);
  }
}

void Store::add_weights(const Record& graph, std::span<const Upload> weights) {
  naming(graph, [&] { tensors_.add(graph, 0, [&](std::size_t field) { return weights[field]; }); });
}

ShardArrays Store::read_arrays(const Record& record, std::uint32_t shard, const Strings& names) {
  ++table_uses_[record.version].reads;
  return naming(record, [&] {
    TableShard& rows = table(record, shard);
    ShardArrays read{rows.rows()};
    for (const std::string& name : names) {
      const RowArray array = rows.find_array(name);
      const DerivedKey key{{mix(record.version), std::uint64_t{shard} << 32 | array.column},
                           {record.version}};
      const Held kept = derived_.find(key);
      read.arrays.push_back(kept ? kept : derived_.keep(key, rows.copy_array(array)));
    }
    return read;
  });
}

Hits Store::search(const Record& record, std::uint32_t shard, const float* queries,
                   std::int64_t count, std::int64_t k) {
  ++table_uses_[record.version].reads;
  return naming(record,
                [&] { return table(record, shard).search_on_device(queries, count, k, found_); });
}

TableUses Store::uses(const Record& table) const {
  const auto found = table_uses_.find(table.version);
  return found != table_uses_.end() ? found->second : TableUses();
}

}  // namespace roost
