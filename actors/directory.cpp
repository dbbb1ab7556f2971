// What each name stands for, and who waits for that to change.
#include "actors/directory.hpp"

#include "core/fail.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"

namespace roost {

std::optional<Error> refusal(const Record* record, const Request& request) {
  const std::string& name = name_in(request);
  if (record == nullptr) {
    if (is_any_of<Put, CreateTable>(request)) return std::nullopt;
    return Error(ErrorKind::not_found, fmt::format("there is no object named {}", quote(name)));
  }
  ObjectKind wanted = ObjectKind::table;
  if (const auto* put = std::get_if<Put>(&request)) {
    wanted = std::holds_alternative<Tuple>(put->value) ? ObjectKind::tuple : ObjectKind::tensor;
  } else if (is_any_of<Get>(request)) {
    wanted = record->kind == ObjectKind::tuple ? ObjectKind::tuple : ObjectKind::tensor;
  }
  if (record->kind == wanted || is_any_of<Info, Delete>(request)) return std::nullopt;
  return Error(ErrorKind::conflict, fmt::format("{} is a {}, not a {}", quote(name),
                                                to_string(record->kind), to_string(wanted)));
}

SharedRecord Directory::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return live(name);
}

SharedRecord Directory::find_any(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.record;
}

std::vector<SharedRecord> Directory::list(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  std::vector<SharedRecord> records;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    if (!entry->second.record->has_expired()) records.push_back(entry->second.record);
  }
  return records;
}

void Directory::bind(const SharedRecord& record) {
  Entry entry{record};
  std::vector<SharedTicket> satisfied;
  {
    const std::lock_guard lock(mutex_);
    if (record->expires) {
      entry.expiry = timer_.set(Deadline::clock::now() + (*record->expires - Record::Clock::now()),
                                [this, record] { on_expiry_(*record); });
    }
    std::swap(entries_[record->name], entry);
    for (auto [wait, end] = waits_.equal_range(record->name); wait != end;) {
      if (std::get<Wait>(wait->second->request()).newer_than < record->version) {
        satisfied.push_back(std::move(waits_.extract(wait++).mapped()));
      } else {
        ++wait;
      }
    }
  }
  for (const SharedTicket& ticket : satisfied) ticket->answer(Version{record->version});
}

void Directory::unbind(const std::string& name) {
  const std::lock_guard lock(mutex_);
  entries_.erase(name);
}

void Directory::release(const Ticket& ticket) {
  const std::lock_guard lock(mutex_);
  const auto hold = holds_.find({name_in(ticket.request()), ticket.source()});
  if (--hold->second == 0) holds_.erase(hold);
}

void Directory::await(const SharedTicket& ticket) {
  const auto& [name, newer_than] = std::get<Wait>(ticket->request());
  Reply reply;
  {
    const std::lock_guard lock(mutex_);
    if (const SharedRecord record = live(name); record && record->version > newer_than) {
      reply = Version{record->version};
    } else if (no_more_waits_) {
      reply = *no_more_waits_;
    } else if (waits_.size() >= Limits::pending_waits) {
      reply = Error(ErrorKind::overloaded, fmt::format("{} calls are waiting", waits_.size()));
    } else {
      if (!ticket->is_answered()) waits_.emplace(name, ticket);
      return;
    }
  }
  ticket->answer(std::move(reply));
}

void Directory::forget_wait(const SharedTicket& ticket) {
  const std::lock_guard lock(mutex_);
  for (auto [wait, end] = waits_.equal_range(name_in(ticket->request())); wait != end; ++wait) {
    if (wait->second != ticket) continue;
    waits_.erase(wait);
    return;
  }
}

void Directory::end_waits(const Error& error) {
  std::unique_lock lock(mutex_);
  no_more_waits_ = error;
  const auto waits = std::exchange(waits_, {});
  lock.unlock();
  for (const auto& wait : waits) wait.second->answer(error);
}

SharedRecord Directory::live(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() || found->second.record->has_expired() ? nullptr
                                                                        : found->second.record;
}

}  // namespace roost
