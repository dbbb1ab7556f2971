// What each name stands for, and on which devices it lies.
#include "actors/directory.hpp"

#include "core/fail.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"

namespace roost {

std::optional<Reply> reply_from(const Entry* entry, const Request& request) {
  const std::string& name = name_in(request);
  if (entry == nullptr) {
    if (is_any_of<Put, CreateTable>(request)) return std::nullopt;
    return Error(ErrorKind::not_found, fmt::format("there is no object named {}", quote(name)));
  }
  const bool is_table = entry->info.table.has_value();
  if (is_any_of<Info>(request) && !is_table) return entry->info;
  if (is_any_of<Info, Delete>(request) || is_any_of<Put, Get>(request) != is_table) {
    return std::nullopt;
  }
  return Error(ErrorKind::conflict,
               fmt::format("{} is a {}", quote(name),
                           is_table ? "table, not a tensor" : "tensor, not a table"));
}

std::shared_ptr<const Entry> Directory::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second;
}

Strings Directory::list(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  Strings names;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    names.push_back(entry->first);
  }
  return names;
}

void Directory::bind(Entry entry) {
  auto shared = std::make_shared<const Entry>(std::move(entry));
  const std::lock_guard lock(mutex_);
  entries_[shared->info.name] = shared;
}

void Directory::unbind(const std::string& name) {
  const std::lock_guard lock(mutex_);
  entries_.erase(name);
}

void Directory::release(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const auto hold = holds_.find(name);
  if (--hold->second == 0) holds_.erase(hold);
}

}  // namespace roost
