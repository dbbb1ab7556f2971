// Chooses the nodes of a new object, and gives them their copies.
#include "cluster/placement.hpp"

#include <fmt/ranges.h>

#include "cluster/reach.hpp"
#include "cluster/remedy.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

constexpr std::int64_t default_replicas = 2;

/// Most free memory first.
std::vector<DeviceLoad> devices_of(const Roster& roster, const std::string& node) {
  const auto found = std::ranges::find(roster, node, &Standing::name);
  std::vector<DeviceLoad> devices =
      found != roster.end() ? found->devices : std::vector<DeviceLoad>();
  std::ranges::stable_sort(devices, std::greater(), &DeviceLoad::free_bytes);
  return devices;
}

class Placing {
 public:
  Placing(Parts& parts, Claim& claim, Entry& entry, Roster roster, Deadline deadline)
      : parts_(parts),
        claim_(claim),
        entry_(entry),
        roster_(std::move(roster)),
        deadline_(deadline) {}

  /// The nodes to try for a shard, in order. The first `replicas` of them begin with its primary.
  [[nodiscard]] Strings nodes_for(std::size_t shard, const Strings& preferred) const {
    std::vector<const Standing*> best = rank(roster_, entry_.durable);
    const bool is_whole = entry_.pieces.size() == 1;
    if (is_whole) {
      std::stable_partition(best.begin(), best.end(),
                            [&](const Standing* node) { return has(preferred, node->name); });
      const auto chosen =
          std::span(best).first(std::min<std::size_t>(best.size(), entry_.replicas));
      std::ranges::stable_sort(chosen, {}, [](const Standing* node) { return node->holds.firsts; });
    } else if (!best.empty()) {
      std::rotate(best.begin(), best.begin() + static_cast<std::ptrdiff_t>(shard % best.size()),
                  best.end());
    }
    Strings nodes;
    if (!entry_.node.empty()) nodes.push_back(entry_.node);
    const auto add = [&](const Standing& node) {
      if (!has(nodes, node.name)) nodes.push_back(node.name);
    };
    for (const Standing* node : best) add(*node);
    // A node that has missed a heartbeat is still better than no second copy.
    for (const Standing& node : roster_) {
      if (node.is_live && node.suits(entry_.durable)) add(node);
    }
    return nodes;
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own them
  Later<Done> place(std::size_t shard, Keep keep, Strings nodes) {
    Piece& piece = entry_.pieces[shard];
    keep.piece = {entry_.name, entry_.local_name(shard)};
    Failure refused;
    Failure missed;
    std::span<const std::string> untried = nodes;
    while (std::ssize(piece.copies) < entry_.replicas && !untried.empty()) {
      const auto round =
          untried.first(std::min(untried.size(), entry_.replicas - piece.copies.size()));
      untried = untried.subspan(round.size());
      std::vector<Later<Failure>> sent;
      for (const std::string& node : round) sent.push_back(send(node, keep, piece));
      const std::vector<Failure> failures = co_await gather_all(std::move(sent));
      for (std::size_t i = 0; i < round.size(); ++i) {
        const Failure& failure = failures[i];
        if (!failure) {
          piece.copies.push_back(round[i]);
          continue;
        }
        const ErrorKind kind = failure->kind();
        const bool lacks_room = kind == ErrorKind::exhausted || kind == ErrorKind::overloaded;
        if (round[i] == entry_.node && entry_.may_leave_node && kind == ErrorKind::unavailable) {
          entry_.node = entry_.device = "";
        }
        if (round[i] == entry_.node || !(lacks_room || kind == ErrorKind::unavailable))
          throw Error(*failure);
        (lacks_room ? refused : missed) =
            Error(kind, fmt::format("{} (on node {})", failure->what(), round[i]));
      }
    }
    if (refused && std::ssize(piece.copies) < entry_.replicas) throw Error(*refused);
    if (!piece.copies.empty()) co_return Done{};
    throw Undone(missed ? missed->what() : fmt::format("no node can take {}", quote(entry_.name)));
  }

 private:
  Later<Failure> send(const std::string& node, Keep keep, Piece& piece) {
    // Shards that go to one node take its devices in turn.
    const std::vector<DeviceLoad> devices = devices_of(roster_, node);
    if (node == entry_.node) keep.device = entry_.device;
    if (keep.device.empty() && !devices.empty())
      keep.device = devices[turns_[node]++ % devices.size()].name;
    keep.claim = claim_.show_to(node);
    const std::string device = keep.device;
    try {
      piece.bytes = co_await parts_.peers.call(node, std::move(keep), deadline_);
    } catch (const Error& error) {
      co_return error;
    }
    if (entry_.place != Place::host)
      parts_.loads.promise(node, device, static_cast<std::int64_t>(piece.bytes));
    co_return std::nullopt;
  }

  Parts& parts_;
  Claim& claim_;
  Entry& entry_;
  Roster roster_;
  Deadline deadline_;
  std::map<std::string, std::size_t> turns_;
};

}  // namespace

std::pair<std::string, std::string> resolve_device(const Parts& parts, const std::string& device) {
  if (parts.view.known(device) != nullptr) return {device, ""};
  const std::size_t slash = device.find('/');
  const bool names_node = slash != std::string::npos;
  const std::string node = names_node ? device.substr(0, slash) : parts.name();
  const std::string wanted = names_node ? device.substr(slash + 1) : device;
  const LiveNode* live = parts.view.live(node);
  if (live == nullptr && parts.view.known(node) != nullptr)
    throw Undone(fmt::format("node {} is down", node));
  for (const std::string& full : {wanted, wanted + ":0"}) {
    if (live != nullptr && has(live->info.devices, full)) return {node, full};
  }
  Strings all;
  for (const auto& [name, member] : parts.view.live_nodes()) {
    for (const std::string& own : member.info.devices)
      all.push_back(fmt::format("{}/{}", name, own));
  }
  invalid("this cluster has no device {}; it has {}", quote(device), fmt::join(all, ", "));
}

Entry draft_entry(const Parts& parts, Claim& claim, const std::string& name, ObjectKind kind,
                  const Wishes& wishes, const Entry* before) {
  const View& view = parts.view;
  to_string(wishes.place);  // Refuses a number that is no place.
  Entry entry{
      .name = name,
      .id = claim.make_id(),
      .kind = kind,
      .replicas = wishes.replicas.value_or(before != nullptr ? before->replicas : default_replicas),
      .place = wishes.place};
  if (entry.replicas < 1 || entry.replicas > Limits::replicas) {
    invalid("replicas is {}; use 1 to {}", entry.replicas, Limits::replicas);
  }
  if (wishes.device) {
    std::tie(entry.node, entry.device) = resolve_device(parts, *wishes.device);
  } else if (before != nullptr && view.live(before->node) != nullptr) {
    entry.node = before->node;
    // The node may have been given other devices since.
    if (has(view.live(entry.node)->info.devices, before->device)) entry.device = before->device;
  }
  const KnownNode* chosen = view.known(entry.node);
  if (chosen != nullptr && chosen->is_draining) {
    if (wishes.device) fail(ErrorKind::conflict, "node {} is draining", entry.node);
    entry.node = entry.device = "";
  }
  const auto has_disk = [](const auto& node) { return node.second.has_disk; };
  const bool is_only_in_memory = !entry.node.empty() && !chosen->has_disk && entry.replicas == 1;
  entry.durable =
      wishes.durable && std::ranges::any_of(view.known_nodes(), has_disk) && !is_only_in_memory;
  entry.may_leave_node = !wishes.device && !is_only_in_memory;
  const std::int64_t possible = view.count_eligible(entry.durable);
  if (wishes.replicas && entry.replicas > std::max<std::int64_t>(possible, 1)) {
    fail(ErrorKind::unsupported, "replicas is {}, but only {} of the nodes can hold a copy",
         entry.replicas, possible);
  }
  return entry;
}

Later<Done> place(Parts& parts, Claim& claim, Entry& entry, std::vector<Keep> keeps,
                  const Strings& preferred, Deadline deadline) {
  entry.pieces.resize(keeps.size());
  Roster roster = co_await parts.loads.survey();
  Placing placing(parts, claim, entry, std::move(roster), deadline);
  std::vector<Later<Done>> shards;
  for (std::size_t shard = 0; shard < keeps.size(); ++shard) {
    shards.push_back(
        placing.place(shard, std::move(keeps[shard]), placing.nodes_for(shard, preferred)));
  }
  co_await gather_all(std::move(shards));
  co_return Done{};
}

std::string device_for(const Parts& parts, const Entry& entry, const std::string& node) {
  const std::vector<DeviceLoad> devices = devices_of(parts.loads.roster(), node);
  if (node == entry.node && std::ranges::count(devices, entry.device, &DeviceLoad::name) > 0)
    return entry.device;
  return devices.empty() ? "" : devices[0].name;
}

Later<Done> copy_piece(Parts& parts, Claim& claim, const Located& piece, const std::string& node,
                       Deadline deadline) {
  const Entry& entry = *piece.entry;
  const std::string local = entry.local_name(piece.shard);
  Dumped dumped = co_await dump_piece(parts, piece, true, deadline);
  const PutOptions options{.place = entry.place, .durable = entry.durable};
  Keep keep{claim.show_to(node),
            {entry.name, local},
            Put{local, std::move(dumped.fields), options},
            device_for(parts, entry, node),
            {},
            std::move(dumped.record)};
  co_await parts.peers.call(node, std::move(keep), deadline);
  co_return Done{};
}

}  // namespace roost::cluster
