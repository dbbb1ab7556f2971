// What a member keeps among its own data, so that it never takes that for another cluster's.
#include "cluster/identity.hpp"

#include <cctype>

#include "cluster/keeper.hpp"
#include "core/pack.hpp"
#include "core/text.hpp"

namespace roost::cluster {
namespace {

static_assert(count_fields<Identity>() == 5, "its members are stored in order");

void check_node_name(const std::string& name) {
  const auto is_allowed = [](unsigned char letter) {
    return letter < 128 &&
           (std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.');
  };
  if (name.size() > Limits::node_name_bytes || !std::ranges::all_of(name, is_allowed)) {
    invalid("the node's name {} must be up to {} letters, digits, dots, hyphens or underscores",
            quote(name), Limits::node_name_bytes);
  }
}

}  // namespace

bool is_members_data(const LocalNode& engine) {
  return engine.find(identity_name) != nullptr;
}

Later<Identity> establish_identity(Parts& parts) {
  const Settings& settings = parts.settings;
  check_node_name(settings.name);
  if (!is_members_data(parts.engine)) {
    if (!parts.engine.records().empty()) {
      fail(ErrorKind::conflict,
           "the folder holds a lone node's data; join with an empty one, and bring that data in "
           "with `roost restore`");
    }
    Identity made{settings.cluster, settings.name, fmt::format("{:016x}", parts.loop.random())};
    if (made.name.empty()) made.name = "node-" + made.folder.substr(0, 8);
    co_await store_identity(parts, made);
    co_return made;
  }
  const auto read = parts.keeper.run(Get{identity_name});
  const Reply reply = co_await read;
  const auto bytes = std::get<Tensor>(expect<Fetched>(reply).value);
  auto stored =
      Unpacker{{reinterpret_cast<const char*>(bytes.data()), bytes.bytes()}}.next<Identity>();
  if (stored.cluster != settings.cluster) {
    fail(ErrorKind::conflict, "the folder belongs to cluster {}, not {}", quote(stored.cluster),
         quote(settings.cluster));
  }
  if (!settings.name.empty() && settings.name != stored.name) {
    fail(ErrorKind::conflict, "the folder belongs to node {}, not {}", quote(stored.name),
         quote(settings.name));
  }
  co_return stored;
}

Later<Done> store_identity(Parts& parts, const Identity& identity) {
  Packer packer;
  packer.put(identity);
  const Tensor bytes(std::vector<std::uint8_t>(packer.bytes.begin(), packer.bytes.end()));
  const auto stored = parts.keeper.run(Put{identity_name, bytes, {.place = Place::host}});
  const Reply reply = co_await stored;
  expect<Version>(reply);
  co_return Done{};
}

}  // namespace roost::cluster
