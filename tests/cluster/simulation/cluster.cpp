// Real members in simulated processes, and what an operator can do to those.
#include "tests/cluster/simulation/cluster.hpp"

namespace roost::cluster::simulation {
namespace {

Settings settings_for(const Cluster& cluster, const Process& process) {
  const Host& host = cluster.hosts[process.host];
  const auto sink = [&](LogLevel, std::string_view event, std::span<const LogField> fields) {
    std::string text;
    for (const LogField& field : fields) {
      std::visit([&](const auto& value) { text += fmt::format(" {}", value); }, field.value);
    }
    if (!process.is_dead) process.world.trace("{} {}{}", host.name, event, text);
  };
  return {.cluster = "c",
          .name = host.name,
          .has_disk = host.has_disk,
          .repair_after = cluster.repair_after,
          .log = cluster.world.is_traced() ? Log(sink) : Log()};
}

bool serves(Node& node) {
  bool is_serving = false;
  if (!node.has_started || node.is_stopping) return false;
  // It answers this at once.
  node.member.submit(GetNodes{}, Deadline::max(), 0, false,
                     [&](const Reply& reply) { is_serving = expect<Nodes>(reply).is_serving; });
  return is_serving;
}

Error node_gone() {
  return {ErrorKind::unavailable, "the client's node has gone"};
}

}  // namespace

Node::Node(Cluster& cluster, int host, const std::string& address, Objects* disk)
    : process(cluster.world, host),
      etcd(process, cluster.etcd),
      network(process, cluster.wires, address),
      engine(process, disk, cluster.budget_bytes),
      member(process, etcd, network, engine, settings_for(cluster, process)) {}

Cluster::Cluster(World& world) : world(world) {}

Cluster::~Cluster() {  // NOLINT(bugprone-exception-escape)
  is_ending_ = true;
  on_turnover = [] {};
  for (int host = 0; host < std::ssize(hosts); ++host) kill(host);
  if (!world.run_until(100s, [&] { return world.is_idle(); })) {
    world.complain("a member that has closed is still at work");
  }
  for (const Node& node : nodes_) {
    if (!node.has_closed) world.complain(hosts[node.process.host].name + " did not close");
  }
}

int Cluster::add_host(bool has_disk) {
  const int host = static_cast<int>(hosts.size());
  hosts.push_back({fmt::format("n{}", host), has_disk});
  start(host);
  return host;
}

void Cluster::start(int host) {
  Host& own = hosts[host];
  if (own.node != nullptr || own.is_retired || is_ending_) return;
  world.trace("START {}", own.name);
  const std::string address = fmt::format("{}:{}", own.name, world.below(2));
  own.node = &nodes_.emplace_back(*this, host, address, own.has_disk ? &own.disk : nullptr);
  on_turnover();
  run(*own.node);
}

Flow Cluster::run(Node& node) {
  const Failure failure = co_await failure_of(node.member.start());
  node.has_started = true;
  if (failure && !node.process.is_dead) {
    const int host = node.process.host;
    if (failure->kind() != ErrorKind::unavailable) world.complain(failure->what());
    world.after(1s, [this, host] { start(host); });
    kill(host);
  }
  if (node.process.is_dead) close(node);
}

Flow Cluster::close(Node& node) {
  if (std::exchange(node.is_stopping, true)) co_return;
  co_await sleep(node.process, 0s);
  co_await node.member.close();
  node.has_closed = true;
  if (!node.process.is_dead) kill(node.process.host);
}

void Cluster::kill(int host, bool loses_power) {
  Node* node = std::exchange(hosts[host].node, nullptr);
  if (node == nullptr) return;
  world.trace("KILL {}", hosts[host].name);
  node->process.is_dead = true;
  if (!loses_power) node->network.hang_up();
  on_turnover();
  for (const auto& [number, done] : std::exchange(node->calls, {})) done(node_gone());
  if (node->has_started) close(*node);
}

void Cluster::stop(int host) {
  world.trace("STOP {}", hosts[host].name);
  node(host) != nullptr ? void(close(*node(host))) : kill(host);
}

Node* Cluster::node(int host) const {
  Node* node = hosts[host].node;
  return node != nullptr && node->has_started ? node : nullptr;
}

void Cluster::submit(int host, const Request& request, Duration timeout, Callback done) {
  Node* node = this->node(host);
  if (node == nullptr) return done(node_gone());
  const std::uint64_t number = ++calls_made_;
  node->calls[number] = std::move(done);
  // The node's clock may be a twentieth slow.
  const auto answer = [this, node, number, due = world.now() + timeout * 1.06](Reply reply) {
    const auto call = node->calls.extract(number);
    if (!call) return;
    if (world.now() > due && world.now() > node->process.stalled_until(Process::Inbox::clients)) {
      world.complain(fmt::format("call {} was answered after its deadline", number));
    }
    call.mapped()(std::move(reply));
  };
  node->process.deliver(Process::Inbox::clients, {}, [=, deadline = node->process.now() + timeout] {
    node->member.submit(request, deadline, number, false, answer);
  });
}

Reply Cluster::call(int host, const Request& request, Duration timeout) {
  const auto reply = std::make_shared<std::optional<Reply>>();
  submit(host, request, timeout, [reply](Reply answer) { *reply = std::move(answer); });
  while (!*reply) world.run_for(1ms);
  return **reply;
}

std::vector<Entry> Cluster::entries() const {
  std::vector<Entry> entries;
  for (const KeyValue& key : etcd.load(keys.object("")).keys) {
    entries.push_back(decode_entry(key.key.substr(keys.object("").size()), key));
  }
  return entries;
}

std::string Cluster::disorder() const {
  std::set<std::pair<std::string, std::string>> listed;
  for (const Entry& entry : entries()) {
    if (entry.is_changing) return entry.name + " is still marked as changing";
    for (std::size_t shard = 0; shard < entry.pieces.size(); ++shard) {
      if (const std::string why = disorder_of(entry, shard); !why.empty()) {
        return fmt::format("shard {} of {} ({}) {}", shard, entry.name, entry.id, why);
      }
      for (const std::string& name : entry.pieces[shard].copies) {
        listed.emplace(name, entry.local_name(shard));
      }
    }
  }
  for (const Host& host : hosts) {
    if (host.is_retired) continue;
    if (host.node == nullptr || !serves(*host.node)) return host.name + " does not serve";
    for (const Objects* objects : {&host.node->engine.objects(), &host.disk}) {
      for (const auto& [local, object] : *objects) {
        if (parse_local_name(local) && !listed.contains({host.name, local})) {
          return fmt::format("{} is left over on {}", local, host.name);
        }
      }
    }
  }
  return "";
}

std::string Cluster::disorder_of(const Entry& entry, std::size_t shard) const {
  const Piece& piece = entry.pieces[shard];
  const std::string local = entry.local_name(shard);
  std::int64_t possible = 0;
  std::vector<Contents> copies;
  for (const Host& host : hosts) {
    const Snapshot known = etcd.load(keys.known(host.name));
    const bool suits = !known.keys.empty() && !decode_known_node(known.keys[0]).is_draining &&
                       (host.has_disk || !entry.durable);
    possible += suits ? 1 : 0;
    if (!has(piece.copies, host.name)) continue;
    if (!suits) return "is still on " + host.name;
    if (host.node == nullptr || !host.node->engine.find(local)) return "is not on " + host.name;
    copies.push_back(host.node->engine.objects().at(local).contents);
    if (copies.back() != copies[0]) return "differs on " + host.name;
    if (entry.durable &&
        !(host.disk.contains(local) && host.disk.at(local).contents == copies[0])) {
      return "differs on the disk of " + host.name;
    }
  }
  if (copies.size() != piece.copies.size() || !piece.behind.empty()) return "lists other nodes";
  if (std::ssize(copies) == std::min(entry.replicas, possible)) return "";
  return fmt::format("has {} copies", copies.size());
}

}  // namespace roost::cluster::simulation
