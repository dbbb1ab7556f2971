// The actor that handles what spans devices: binding names, and tables with several shards.
#include <algorithm>
#include <caf/actor_system.hpp>
#include <caf/typed_event_based_actor.hpp>
#include <deque>
#include <numeric>

#include "actors/merge.hpp"
#include "actors/messages.hpp"
#include "actors/turn.hpp"
#include "core/requests.hpp"
#include "core/text.hpp"
#include "store/schema.hpp"

namespace roost {
namespace {

using Devices = std::vector<std::uint32_t>;
using SharedEntry = std::shared_ptr<const Entry>;

/// Requests for one name start in order. A write that takes several steps keeps the rest waiting,
/// so that nothing comes between its steps.
class Coordinator final : public CoordinatorActor::base {
 public:
  Coordinator(caf::actor_config& config, Directory* directory, std::vector<DeviceHandle> devices)
      : CoordinatorActor::base(config), directory_(*directory), devices_(std::move(devices)) {}

 protected:
  behavior_type make_behavior() override {
    return {[this](Call& call) {
      const auto waiting = waiting_.find(name_in(*call.request));
      if (waiting == waiting_.end()) {
        start(call);
      } else {
        waiting->second.push_back(std::move(call));
      }
    }};
  }

 private:
  using Then = std::function<void(std::vector<Reply>)>;

  /// Whether later requests for the name must wait for `finish`.
  bool start(const Call& call) {
    const Request& request = *call.request;
    const std::string& name = name_in(request);
    const SharedEntry entry = directory_.find(name);
    std::optional<Reply> reply = reply_from(entry.get(), request);
    try {
      if (!reply && (binds_name(request) || (writes_rows(request) && entry->devices.size() > 1))) {
        reply = start_write(call, entry);
        if (!reply) {
          waiting_.try_emplace(name);
          return true;
        }
      }
    } catch (...) {
      reply = current_error();
    }
    if (!reply && entry->devices.size() == 1) {
      post(devices_[entry->devices[0]].actor, call, *context());
    } else if (!reply) {
      read_shards(call, entry);
    }
    directory_.release(name);
    if (reply) call.done(std::move(*reply));
    return false;
  }

  void finish(const Call& call, Reply reply) {
    const std::string& name = name_in(*call.request);
    std::deque<Call>& waiting = waiting_.at(name);
    directory_.release(name);
    call.done(std::move(reply));
    while (!waiting.empty()) {
      const Call next = std::move(waiting.front());
      waiting.pop_front();
      if (start(next)) return;
    }
    waiting_.erase(name);
  }

  /// The reply, if there is nothing to write.
  std::optional<Reply> start_write(const Call& call, const SharedEntry& entry) {
    const Request& request = *call.request;
    if (const auto* create = std::get_if<CreateTable>(&request)) {
      check_spec(create->spec);
      if (entry) return confirm_table(*create, *entry->info.table);
      create_table(call, *create);
    } else if (const auto* put = std::get_if<Put>(&request)) {
      put_tensor(call, *put, entry);
    } else if (is_any_of<Delete>(request)) {
      directory_.unbind(entry->info.name);
      drop(call, entry->devices, Done{});
    } else {
      write_shards(call, entry);
    }
    return std::nullopt;
  }

  static Done confirm_table(const CreateTable& create, const TableSpec& existing) {
    if (!create.exist_ok) fail(ErrorKind::conflict, "table {} exists", quote(create.name));
    if (describe_spec(existing) != describe_spec(create.spec)) {
      fail(ErrorKind::conflict, "table {} exists with {}, not {}", quote(create.name),
           describe_spec(existing), describe_spec(create.spec));
    }
    return {};
  }

  void create_table(const Call& call, const CreateTable& create) {
    Entry entry{{.name = create.name, .table = create.spec}};
    const Devices order = by_free_memory();
    for (std::int64_t shard = 0; shard < create.spec.shards; ++shard) {
      entry.devices.push_back(order[shard % order.size()]);
    }
    ask(entry.devices, call.request, Step::whole, [=, this](const std::vector<Reply>& parts) {
      if (const Error* error = first_error(parts)) return drop(call, entry.devices, *error);
      directory_.bind(entry);
      finish(call, Done{});
    });
  }

  void put_tensor(const Call& call, const Put& put, const SharedEntry& old) {
    const auto& [place, named_device, if_version] = put.options;
    to_string(place);  // Refuses a number that is no place.
    const std::uint64_t version = old ? old->info.version : 0;
    if (if_version && *if_version != version) {
      fail(ErrorKind::conflict, "{} is at version {}, not {}", quote(put.name), version,
           *if_version);
    }
    const std::uint32_t device = named_device ? find_device(*named_device)
                                 : old        ? old->devices[0]
                                              : by_free_memory()[0];
    const Entry entry{{put.name,
                       put.tensor.dtype(),
                       put.tensor.shape(),
                       put.tensor.bytes(),
                       place,
                       {devices_[device].store->stats().name}},
                      {device}};
    ask(entry.devices, call.request, Step::whole, [=, this](const std::vector<Reply>& parts) {
      if (const Error* error = first_error(parts)) return finish(call, *error);
      // One count for all names, so that a deleted tensor's versions never come back.
      Entry bound = entry;
      bound.info.version = ++last_version_;
      directory_.bind(std::move(bound));
      if (old && old->devices != entry.devices)
        return drop(call, old->devices, Version{last_version_});
      finish(call, Version{last_version_});
    });
  }

  /// Frees what the devices hold under the call's name, then finishes with `reply`.
  void drop(const Call& call, const Devices& devices, const Reply& reply) {
    ask(devices, std::make_shared<Request>(Delete{name_in(*call.request)}), Step::whole,
        [=, this](const std::vector<Reply>&) { finish(call, reply); });
  }

  void write_shards(const Call& call, const SharedEntry& entry) {
    ask(entry->devices, call.request, Step::prepare, [=, this](const std::vector<Reply>& prepared) {
      const Error* error = first_error(prepared);
      const auto refusal = error != nullptr ? std::optional(*error) : std::nullopt;
      ask(entry->devices, call.request, refusal ? Step::abort : Step::commit,
          [=, this](std::vector<Reply> parts) {
            finish(call,
                   refusal ? *refusal : merge(*call.request, *entry->info.table, std::move(parts)));
          });
    });
  }

  void read_shards(const Call& call, const SharedEntry& entry) {
    ask(entry->devices, call.request, Step::whole, [=, this](std::vector<Reply> parts) {
      const auto estimate = estimate_merge(parts);
      offload(*context(), estimate, [call, entry, parts = std::move(parts)](auto&) mutable {
        call.done(merge(*call.request, *entry->info.table, std::move(parts)));
      });
    });
  }

  /// Puts the request to the shard on each of `devices`, and collects the replies.
  void ask(const Devices& devices, const std::shared_ptr<const Request>& asked, Step step,
           Then then) {
    struct Gathering {
      std::vector<Reply> parts;
      std::size_t missing;
      Then then;
    };
    const auto gathering = std::make_shared<Gathering>(
        Gathering{std::vector<Reply>(devices.size()), devices.size(), std::move(then)});
    for (std::uint32_t shard = 0; shard < devices.size(); ++shard) {
      const auto collect = [gathering, shard](Reply reply) {
        gathering->parts[shard] = std::move(reply);
        if (--gathering->missing == 0) gathering->then(std::move(gathering->parts));
      };
      request(devices_[devices[shard]].actor, caf::infinite, ShardCall{asked, shard, step})
          .then([collect](Answer& answer) { collect(std::move(answer.reply)); },
                [collect](caf::error&) {
                  collect(Error(ErrorKind::unavailable, "a device has stopped"));
                });
    }
  }

  [[nodiscard]] Devices by_free_memory() const {
    std::vector<std::uint64_t> free_bytes;
    for (const DeviceHandle& device : devices_) {
      const DeviceStats stats = device.store->stats();
      free_bytes.push_back(stats.budget_bytes - stats.used_bytes);
    }
    Devices order(devices_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](auto device) { return free_bytes[device]; });
    return order;
  }

  [[nodiscard]] std::uint32_t find_device(const std::string& name) const {
    std::string names;
    for (std::uint32_t device = 0; device < devices_.size(); ++device) {
      const std::string known = devices_[device].store->stats().name;
      if (known == name || known == name + ":0") return device;
      names += (device == 0 ? "" : ", ") + known;
    }
    invalid("this node has no device {}; it has {}", quote(name), names);
  }

  Directory& directory_;
  std::vector<DeviceHandle> devices_;
  /// For each name with a write under way, the requests behind it.
  std::map<std::string, std::deque<Call>> waiting_;
  std::uint64_t last_version_ = 0;
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, Directory& directory,
                                   std::vector<DeviceHandle> devices) {
  return system.spawn<Coordinator, caf::lazy_init>(&directory, std::move(devices));
}

}  // namespace roost
