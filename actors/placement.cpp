// Chooses devices for new objects, and for stored ones when a node starts.
#include "actors/placement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "store/disk.hpp"

namespace roost {
namespace {

/// Versions of objects that were not durable are on no disk, so each start skips this many.
constexpr std::uint64_t versions_per_start = std::uint64_t{1} << 36;

Strings names_of(const Stores& stores) {
  Strings names;
  for (const auto& store : stores) names.push_back(store->name());
  std::ranges::sort(names);
  return names;
}

}  // namespace

std::size_t device_index(const Stores& stores, const std::string& name) {
  return std::ranges::find(stores, name, &Store::name) - stores.begin();
}

std::string named_device(const Stores& stores, const std::string& name) {
  for (const std::string& full : {name, name + ":0"}) {
    if (device_index(stores, full) < stores.size()) return full;
  }
  invalid("this node has no device {}; it has {}", quote(name), fmt::join(names_of(stores), ", "));
}

Strings spread(const Stores& stores, Place place, std::int64_t shards) {
  std::vector<std::pair<std::size_t, const Store*>> order;
  for (const auto& store : stores) order.emplace_back(store->free_bytes(place), store.get());
  std::ranges::stable_sort(order, std::greater(), [](const auto& entry) { return entry.first; });
  Strings names(shards);
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = order[i % order.size()].second->name();
  return names;
}

Restored reload(Disk& disk, const Stores& stores) {
  const std::optional<FolderState> before = disk.folder_state();
  FolderState state{before ? before->first_version + versions_per_start : 0, names_of(stores)};
  std::vector<Record> records = disk.records();
  // What cannot leave its device chooses first, and of that the largest.
  std::ranges::stable_sort(records, std::greater(), [](const Record& record) {
    return std::tuple(record.place == Place::device, record.kind == ObjectKind::table,
                      record.field_bytes());
  });

  Restored restored;
  Transaction changes;
  for (Record& record : records) {
    state.first_version = std::max(state.first_version, record.version);
    if (record.has_expired()) {
      changes.emplace_back(Removal{std::make_shared<const Record>(record)});
      continue;
    }
    const Strings stored = record.devices;
    const bool keeps_devices =
        record.device_was_named || (before && before->devices == state.devices);
    for (std::uint32_t shard = 0; shard < stored.size(); ++shard) {
      std::string& device = record.devices[shard];
      if (!keeps_devices || device_index(stores, device) == stores.size())
        device = spread(stores, record.place, 1)[0];
      stores[device_index(stores, device)]->load(disk, record, shard);
    }
    restored.records.push_back(std::make_shared<const Record>(std::move(record)));
    if (restored.records.back()->devices != stored)
      changes.emplace_back(Binding{restored.records.back()});
  }
  // If this fails, the next start merely does the same again.
  if (!changes.empty()) disk.commit({&changes, 1});
  disk.set_folder_state(state);
  restored.last_version = state.first_version;
  return restored;
}

}  // namespace roost
