// Turns the clients' calls and their replies into steps for the checker.
#include <fmt/ranges.h>

#include "core/requests.hpp"
#include "tests/cluster/simulation/clients.hpp"

namespace roost::cluster::simulation {
namespace {

using Saw = Step::Saw;
using Did = Step::Did;

std::int64_t first_in(const Tensor& tensor) {
  return numbers_in(tensor)[0];
}

std::int64_t mark_in(const std::vector<Column>& columns) {
  return first_in(std::get<Tensor>(columns[0].values));
}

}  // namespace

struct Clients::Call {
  Subject& subject;
  const Request& request;
  const Reply& reply;
  std::uint64_t began;
  std::uint64_t ended;

  [[nodiscard]] bool failed(ErrorKind kind) const {
    return !succeeded() && std::get<Error>(reply).kind() == kind;
  }
  [[nodiscard]] bool succeeded() const { return !std::holds_alternative<Error>(reply); }
  /// A write that failed in any other way is left out, so whoever sees it has seen the impossible.
  [[nodiscard]] bool may_have_written() const {
    return succeeded() || failed(ErrorKind::timeout) || failed(ErrorKind::unavailable);
  }
  [[nodiscard]] Step step(Saw saw, Cell seen, Did did = Did::nothing, Cell written = {}) const {
    return {began, succeeded() || did == Did::nothing ? ended : never, saw, seen, did, written};
  }
};

void Clients::send(int host, Subject& subject, const Request& request, Duration timeout,
                   const Callback& then) {
  if (cluster_.node(host) == nullptr) return then(Error(ErrorKind::unavailable, "it is down"));
  const std::uint64_t began = ++clock_;
  world_.trace("call {} to n{}: request {} of {}", began, host, request.index(), subject.name);
  cluster_.submit(host, request, timeout, [=, this, &subject](const Reply& reply) {
    const auto* error = std::get_if<Error>(&reply);
    world_.trace("call {}: {}", began, error != nullptr ? error->what() : "done");
    record({subject, request, reply, began, ++clock_});
    then(reply);
  });
}

void Clients::record(const Call& call) {
  successes_ += call.succeeded() ? 1 : 0;
  if (call.failed(ErrorKind::internal) || call.failed(ErrorKind::invalid)) {
    world_.complain(fmt::format("call {}: {}", call.began, std::get<Error>(call.reply).what()));
  }
  if (call.subject.kind == ObjectKind::tensor) return record_tensor(call);
  if (call.subject.kind == ObjectKind::table) return record_table(call);
  if (const auto* fetched = std::get_if<Fetched>(&call.reply)) {
    ring_.push_back({call.began, call.ended, true, numbers_in(std::get<Tensor>(fetched->value))});
  } else if (is_any_of<Append>(call.request) && call.may_have_written()) {
    ring_.push_back({call.began, call.succeeded() ? call.ended : never, false,
                     numbers_in(std::get<Append>(call.request).rows)});
  } else if (call.failed(ErrorKind::not_found)) {
    world_.complain(fmt::format("call {} did not find the ring", call.began));
  }
}

void Clients::record_tensor(const Call& call) {
  Subject& subject = call.subject;
  std::vector<Step>& steps = cells_[{subject.name, 0}];
  if (call.failed(ErrorKind::not_found)) return steps.push_back(call.step(Saw::this_cell, {}));
  if (const auto* fetched = std::get_if<Fetched>(&call.reply)) {
    const Numbers values = numbers_in(std::get<Tensor>(fetched->value));
    if (values != Numbers(4, values[0])) world_.complain(fmt::format("torn: {}", values));
    note_version(subject, fetched->version, values[0]);
    return steps.push_back(call.step(Saw::this_cell, {values[0]}));
  }
  if (is_any_of<Get>(call.request)) return;
  const auto* put = std::get_if<Put>(&call.request);
  const auto version =
      put != nullptr ? put->options.if_version : std::get<Delete>(call.request).if_version;
  const Cell expected{version.value_or(0) == 0 ? 0 : subject.versions.at(*version)};
  const Cell written{put != nullptr ? first_in(std::get<Tensor>(put->value)) : 0};
  if (call.failed(ErrorKind::conflict)) steps.push_back(call.step(Saw::another_cell, expected));
  if (!call.may_have_written()) return;
  const Saw saw = version ? Saw::this_cell : put != nullptr ? Saw::anything : Saw::another_cell;
  steps.push_back(call.step(saw, expected, Did::write, written));
  if (const auto* given = std::get_if<Version>(&call.reply)) {
    note_version(subject, given->version, written.value);
  }
}

void Clients::note_version(Subject& subject, std::uint64_t version, std::int64_t value) {
  subject.versions.emplace(version, value);
  for (const auto& [other, its_value] : subject.versions) {
    if ((other == version) == (its_value == value)) continue;
    world_.complain(fmt::format("versions {} and {} of {} clash", other, version, subject.name));
  }
}

void Clients::record_table(const Call& call) {
  const auto add = [&](const Numbers& ids, const Step& step) {
    for (const std::int64_t id : ids) cells_[{call.subject.name, id}].push_back(step);
  };
  const auto* update = std::get_if<Update>(&call.request);
  if (call.failed(ErrorKind::not_found) && (update == nullptr || update->ids.size() == 1)) {
    add(update != nullptr ? numbers_in(update->ids) : all_ids(), call.step(Saw::this_cell, {}));
  }
  if (!call.may_have_written()) return;
  if (const auto* rows = std::get_if<Rows>(&call.reply)) {
    std::map<std::int64_t, Cell> seen;
    const Numbers marks = numbers_in(std::get<Tensor>(rows->columns[0].values));
    for (std::size_t i = 0; i < marks.size(); ++i) {
      seen[numbers_in(rows->ids)[i]] = {numbers_in(rows->vectors)[i], marks[i]};
    }
    for (const std::int64_t id : all_ids()) add({id}, call.step(Saw::this_cell, seen[id]));
  } else if (const auto* upsert = std::get_if<Upsert>(&call.request)) {
    const Cell written{first_in(upsert->vectors), mark_in(upsert->columns)};
    add(numbers_in(upsert->ids), call.step(Saw::anything, {}, Did::write, written));
  } else if (update != nullptr) {
    add(numbers_in(update->ids),
        call.step(Saw::another_cell, {}, Did::mark, {0, mark_in(update->columns)}));
  } else if (is_any_of<Delete>(call.request)) {
    add(all_ids(), call.step(Saw::anything, {}, Did::write));
  } else if (const auto* remove = std::get_if<DeleteRows>(&call.request)) {
    if (remove->rows.where) return add(all_ids(), call.step({}, {}, Did::erase_if_negative));
    const Numbers ids = numbers_in(*remove->rows.ids);
    const std::int64_t count = call.succeeded() ? std::get<Count>(call.reply).count : -1;
    const Saw saw = count == 0                 ? Saw::this_cell
                    : count == std::ssize(ids) ? Saw::another_cell
                                               : Saw::anything;
    add(ids, call.step(saw, {}, Did::write));
  }
}

void Clients::add_to_all(const Subject& subject, const Step& step) {
  for (const std::int64_t id : all_ids()) cells_[{subject.name, id}].push_back(step);
}

void Clients::check_history() const {
  for (const auto& [cell, steps] : cells_) {
    const std::optional<Step> step = first_unexplained(steps);
    if (!step) continue;
    for (const Step& each : steps) {
      world_.trace("step {} to {}: saw {} ({}, {}), did {} ({}, {})", each.began, each.ended,
                   int(each.saw), each.seen.value, each.seen.mark, int(each.did),
                   each.written.value, each.written.mark);
    }
    return world_.complain(fmt::format("no order explains call {} on {}", step->began, cell));
  }
  if (const std::optional<RingStep> step = first_unexplained(ring_)) {
    world_.complain(fmt::format("no order explains call {} on the ring", step->began));
  }
}

}  // namespace roost::cluster::simulation
