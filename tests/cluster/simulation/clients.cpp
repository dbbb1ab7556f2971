// Clients that call all nodes at random.
#include "tests/cluster/simulation/clients.hpp"

#include "core/requests.hpp"

namespace roost::cluster::simulation {
namespace {

/// The checker's work doubles with each call that overlaps another on one cell.
constexpr int most_calls = 10;

}  // namespace

Clients::Clients(Cluster& cluster, std::int64_t most_replicas)
    : cluster_(cluster), world_(cluster.world), thinking_time_(world_.between(100ms, 600ms)) {
  const auto add = [&](const char* name, ObjectKind kind, int most_shards, bool is_durable) {
    subjects_.push_back({name, kind, std::max<std::int64_t>(1, most_replicas - world_.below(3) / 2),
                         1 + world_.below(most_shards), is_durable});
  };
  add("whole", ObjectKind::tensor, 1, true);
  add("split", ObjectKind::tensor, 4, world_.chance(70));
  add("table", ObjectKind::table, 3, true);
  add("dropped", ObjectKind::table, 2, world_.chance(50));
  add("ring", ObjectKind::ring, 1, true);
  for (const Subject& subject : subjects_) {
    if (subject.kind != ObjectKind::tensor) expect<Done>(cluster.call(0, creation_of(subject)));
  }
  cluster.on_turnover = [this] {
    for (const Subject& subject : subjects_) {
      if (!subject.is_durable) add_to_all(subject, {++clock_, never, {}, {}, Step::Did::write});
    }
  };
}

void Clients::start(int count) {
  for (; active_ < count; ++active_) act();
}

void Clients::stop() {
  is_stopping_ = true;
  if (!world_.run_until(60s, [&] { return active_ == 0; })) world_.complain("a call hangs");
}

// A client sends a few calls for one object at about the same time, so that they meet.
void Clients::act() {
  world_.after(world_.between(0s, thinking_time_), [this] {
    if (is_stopping_) return void(--active_);
    Subject& subject = subjects_[world_.below(subjects_.size())];
    const auto ended = [this](const Reply&) { --active_; };
    for (int others = world_.below(3); others > 0 && active_ < most_calls; --others, ++active_) {
      world_.after(world_.between(0s, 10ms), [=, this, &subject] {
        send(world_.below(cluster_.hosts.size()), subject, any_request(subject), 8s, ended);
      });
    }
    const Duration timeout = world_.between(1ms, world_.chance(20) ? 30ms : 2s);
    send(world_.below(cluster_.hosts.size()), subject, any_request(subject), timeout,
         [this, &subject](const Reply&) {
           // A stale read is likeliest right after a write.
           ++active_;
           send(world_.below(cluster_.hosts.size()), subject, read_of(subject), 2s,
                [this](const Reply&) { --active_; });
           act();
         });
  });
}

void Clients::demand_service() {
  const auto demand = [&](int host, Subject& subject, const Request& request) {
    bool is_answered = false;
    send(host, subject, request, 10s, [&](const Reply& reply) {
      is_answered = true;
      const auto* error = std::get_if<Error>(&reply);
      if (error == nullptr || error->kind() == ErrorKind::not_found) return;
      world_.complain(fmt::format("{} is not served at rest: {}", subject.name, error->what()));
    });
    while (!is_answered) world_.run_for(1ms);
  };
  for (int host = 0; host < std::ssize(cluster_.hosts); ++host) {
    if (cluster_.hosts[host].is_retired) continue;
    for (Subject& subject : subjects_) {
      demand(host, subject, read_of(subject));
      demand(host, subject, write_of(subject));
    }
  }
}

Request Clients::creation_of(const Subject& subject) {
  if (subject.kind == ObjectKind::ring) {
    return CreateRing{subject.name, {1 << 20, {}, DType::int64}, {{}, true, subject.replicas}};
  }
  const TableSpec spec{
      .dim = 1, .columns = {{"mark"}}, .shards = subject.shards, .durable = subject.is_durable};
  return CreateTable{subject.name, spec, true, subject.replicas};
}

Request Clients::read_of(const Subject& subject) {
  if (subject.kind != ObjectKind::table) return Get{subject.name};
  return GetRows{subject.name, all_ids(), true};
}

Request Clients::write_of(const Subject& subject) {
  const std::int64_t value = ++values_made_;
  if (subject.kind == ObjectKind::ring) return Append{subject.name, {value}};
  if (subject.kind == ObjectKind::tensor) {
    const PutOptions options{
        .durable = subject.is_durable, .shards = subject.shards, .replicas = subject.replicas};
    return Put{subject.name, Tensor(Numbers(4, value)), options};
  }
  const auto [ids, marks] = some_rows();
  const Tensor vectors(std::vector(ids.size(), static_cast<float>(value)), {std::ssize(ids), 1});
  return Upsert{subject.name, ids, vectors, {marks}};
}

std::pair<Numbers, Column> Clients::some_rows() {
  std::set<std::int64_t> ids;
  for (int left = 1 + world_.below(3); left > 0; --left) ids.insert(world_.below(all_ids().size()));
  const std::int64_t mark = ++values_made_ * (world_.chance(30) ? -1 : 1);
  return {{ids.begin(), ids.end()}, {"mark", Tensor(Numbers(ids.size(), mark))}};
}

Request Clients::any_request(const Subject& subject) {
  if (world_.chance(20)) return read_of(subject);
  if (subject.kind == ObjectKind::ring) return write_of(subject);
  return subject.kind == ObjectKind::tensor ? tensor_request(subject) : table_request(subject);
}

Request Clients::tensor_request(const Subject& subject) {
  std::optional<std::uint64_t> version;
  if (!subject.versions.empty() && world_.chance(40)) version = subject.versions.rbegin()->first;
  if (world_.chance(15)) return Delete{subject.name, version};
  Put put = std::get<Put>(write_of(subject));
  put.options.if_version = world_.chance(10) ? 0 : version;
  return put;
}

Request Clients::table_request(const Subject& subject) {
  if (subject.name == "dropped" && world_.chance(25)) {
    return world_.chance(25) ? Delete{subject.name} : creation_of(subject);
  }
  if (world_.chance(55)) return write_of(subject);
  const auto [ids, marks] = some_rows();
  if (world_.chance(45)) return Update{subject.name, ids, {marks}};
  if (world_.chance(60)) return DeleteRows{subject.name, {ids}};
  return DeleteRows{subject.name, {.where = ColumnRef("mark") < std::int64_t{0}}};
}

}  // namespace roost::cluster::simulation
