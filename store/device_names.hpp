// Finds a device among a node's stores by its name.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "store/store.hpp"

namespace roost {

/// In order of name. `stores` is any list of pointers to stores.
Strings device_names(const auto& stores) {
  Strings names;
  for (const auto& store : stores) names.push_back(store->name());
  std::ranges::sort(names);
  return names;
}

/// The place of a device, whose name may leave out ":0". Throws `invalid` if there is none.
std::size_t device_index(const auto& stores, const std::string& name) {
  auto found = std::ranges::find(stores, name, &Store::name);
  if (found == stores.end()) found = std::ranges::find(stores, name + ":0", &Store::name);
  if (found == stores.end()) {
    invalid("this node has no device {}; it has {}", quote(name),
            fmt::join(device_names(stores), ", "));
  }
  return found - stores.begin();
}

}  // namespace roost
