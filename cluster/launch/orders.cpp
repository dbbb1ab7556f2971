// The JSON of plans, orders and reports.
#include "cluster/launch/orders.hpp"

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost {
namespace {

// Reads or writes the fields of a struct, so that each is listed once.
class Fields {
 public:
  explicit Fields(const nlohmann::json& from) : from_(&from) {}
  explicit Fields(nlohmann::json& to) : to_(&to) {}

  template <class T>
  const Fields& operator()(const char* name, T& value) const;

 private:
  const nlohmann::json* from_ = nullptr;
  nlohmann::json* to_ = nullptr;
};

using namespace cluster::launch;

void list(const Fields& f, Settings& v) {
  f("devices", v.devices)("device_memory", v.device_memory)("host_memory", v.host_memory);
  f("threads", v.threads)("port", v.port)("http_port", v.http_port)("peer_port", v.peer_port);
  f("etcd_port", v.etcd_port);
}

void list(const Fields& f, Machine& v) {
  f("gpus", v.gpus)("gpu_bytes", v.gpu_bytes)("memory_bytes", v.memory_bytes)("cores", v.cores);
}

void list(const Fields& f, PlannedNode& v) {
  f("name", v.name)("slot", v.slot)("port", v.port)("http_port", v.http_port);
  f("peer_port", v.peer_port)("has_joined", v.has_joined);
}

void list(const Fields& f, EtcdMember& v) {
  f("name", v.name)("client_port", v.client_port)("peer_port", v.peer_port);
  f("has_served", v.has_served);
}

void list(const Fields& f, Host& v) {
  f("name", v.name)("address", v.address)("folder", v.folder)("program", v.program);
  f("etcd_program", v.etcd_program)("ssh_options", v.ssh_options)("settings", v.settings);
  f("machine", v.machine)("etcd", v.etcd)("nodes", v.nodes)("is_left_out", v.is_left_out);
}

void list(const Fields& f, Plan& v) {
  f("id", v.id)("reach", v.reach)("job", v.job)("hosts", v.hosts)("own_etcd", v.own_etcd);
  f("trusted_fabric", v.trusted_fabric)("repair_after_seconds", v.repair_after_seconds);
  f("names_given", v.names_given)("follows_job", v.follows_job);
}

void list(const Fields& f, Order& v) {
  f("verb", v.verb)("names", v.names)("secrets", v.secrets)("plan", v.plan)("host", v.host);
}

void list(const Fields& f, NodeInfo& v) {
  f("name", v.name)("state", v.state)("host", v.host)("pid", v.pid)("address", v.address);
  f("tcp_address", v.tcp_address)("devices", v.devices)("copies", v.copies);
  f("primaries", v.primaries);
}

void list(const Fields& f, Nodes& v) {
  f("cluster", v.cluster)("self", v.self)("is_serving", v.is_serving)("nodes", v.nodes);
  f("degraded", v.degraded)("unavailable", v.unavailable);
}

void list(const Fields& f, ProcessReport& v) {
  f("name", v.name)("pid", v.pid)("is_paused", v.is_paused)("is_serving", v.is_serving);
  f("address", v.address)("view", v.view)("log_end", v.log_end);
}

void list(const Fields& f, Report& v) {
  f("failure", v.failure)("failure_kind", v.failure_kind)("processes", v.processes);
  f("host", v.host);
}

template <class T>
concept Listed = requires(const Fields& fields, T& value) {
  list(fields, value);
};

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
nlohmann::json write(T& value) {
  nlohmann::json json;
  if constexpr (Listed<T>) {
    list(Fields(json), value);
  } else if constexpr (Optional<T>) {
    if (value) json = write(*value);
  } else if constexpr (List<T>) {
    json = nlohmann::json::array();
    for (auto& item : value) json.push_back(write(item));
  } else {
    json = value;
  }
  return json;
}

template <class T>
void read(const nlohmann::json& json, T& value) {
  if constexpr (Listed<T>) {
    list(Fields(json), value);
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (List<T>) {
    for (const auto& item : json) read(item, value.emplace_back());
  } else {
    json.get_to(value);
  }
}

template <class T>
const Fields& Fields::operator()(const char* name, T& value) const {
  if (to_ != nullptr) {
    (*to_)[name] = write(value);
  } else {
    read(from_->at(name), value);
  }
  return *this;
}

}  // namespace

namespace cluster::launch {

template <class T>
std::string encode(const T& value) {
  T copy = value;
  return write(copy).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

template <class T>
T decode(std::string_view text, std::string_view what) {
  try {
    T value;
    read(nlohmann::json::parse(text), value);
    return value;
  } catch (const nlohmann::json::parse_error& error) {
    // Its message repeats the text, which may be a key.
    invalid("{} is no JSON from byte {} on", what, error.byte);
  } catch (const nlohmann::json::exception& error) {
    invalid("{} is damaged, or of another version of Roost: {}", what, quote(error.what()));
  }
}

template std::string encode(const Plan&);
template std::string encode(const Order&);
template std::string encode(const Report&);
template Plan decode(std::string_view, std::string_view);
template Order decode(std::string_view, std::string_view);
template Report decode(std::string_view, std::string_view);

}  // namespace cluster::launch
}  // namespace roost
