// Writes the small documents of the protocol.
#include "protocol/http/metadata.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "protocol/http/message.hpp"
#include "protocol/http/names.hpp"

namespace roost::protocol::http {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* platform = "onnx_onnxv1";

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

struct Declared {
  std::string name;
  std::string datatype;
  Shape shape;
};

// The protocol has no word for an unknown type or rank. Triton's for the first is INVALID.
std::vector<Declared> declare(const std::vector<Port>& ports) {
  std::vector<Declared> tensors;
  for (const Port& port : ports) {
    const std::string datatype(port.dtype ? datatype_of(*port.dtype) : "INVALID");
    Shape shape;
    for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>{""})) {
      const auto* size = std::get_if<std::int64_t>(&axis);
      shape.push_back(size != nullptr ? *size : -1);
    }
    if (port.kind != PortKind::sparse) {
      tensors.push_back({port.name, datatype, shape});
      continue;
    }
    const std::int64_t rank = port.shape ? std::ssize(shape) : -1;
    tensors.push_back({port.name + sparse_suffixes[0], "INT64", {-1, rank}});
    tensors.push_back({port.name + sparse_suffixes[1], datatype, {-1}});
    tensors.push_back({port.name + sparse_suffixes[2], "INT64", {rank}});
  }
  return tensors;
}

// Triton's `max_batch_size` says that every tensor has a first axis that `dims` leaves out.
bool has_batch_axis(const std::vector<Port>& ports) {
  return std::ranges::all_of(ports, [](const Port& port) {
    return port.kind == PortKind::tensor && port.shape && !port.shape->empty() &&
           std::holds_alternative<std::string>(port.shape->front());
  });
}

}  // namespace

std::string json_string(std::string_view text) {
  return to_text(text);
}

std::string server_metadata() {
  return to_text({{"name", "roost"},
                  {"version", ROOST_VERSION},
                  {"extensions",
                   Json::array({"binary_tensor_data", "model_configuration", "schedule_policy"})}});
}

std::string model_metadata(const Model& model) {
  const auto list = [](const std::vector<Port>& ports) {
    Json all = Json::array();
    for (const auto& [name, datatype, shape] : declare(ports)) {
      all.push_back({{"name", name}, {"datatype", datatype}, {"shape", shape}});
    }
    return all;
  };
  return to_text({{"name", model.name},
                  {"versions", model.versions},
                  {"platform", platform},
                  {"inputs", list(model.info.inputs)},
                  {"outputs", list(model.info.outputs)}});
}

std::string model_config(const Model& model) {
  const GraphSettings& settings = model.info.settings;
  const bool batches = settings.max_batch > 1 && has_batch_axis(model.info.inputs) &&
                       has_batch_axis(model.info.outputs);
  const auto list = [&](const std::vector<Port>& ports, const Json& more) {
    Json all = Json::array();
    for (const auto& [name, datatype, shape] : declare(ports)) {
      all.push_back({{"name", name},
                     {"data_type", "TYPE_" + datatype},
                     {"dims", Shape(shape.begin() + (batches ? 1 : 0), shape.end())}});
      all.back().update(more);
    }
    return all;
  };
  Json config{{"name", model.name},
              {"platform", platform},
              {"backend", "roost"},
              {"max_batch_size", batches ? *settings.max_batch : 0},
              {"input", list(model.info.inputs, {{"format", "FORMAT_NONE"}, {"optional", false}})},
              {"output", list(model.info.outputs, Json::object())}};
  if (batches) {
    config["dynamic_batching"]["max_queue_delay_microseconds"] =
        std::llround(settings.max_delay_seconds * 1e6);
  }
  return to_text(config);
}

std::string repository_index(const std::vector<GraphStats>& graphs) {
  std::map<std::string_view, std::set<std::uint64_t>> models;
  for (const GraphStats& graph : graphs) {
    const std::string_view name = graph.name;
    const std::size_t cut = name.rfind(versions_infix);
    const auto version = cut == std::string_view::npos
                             ? std::nullopt
                             : parse_version(name.substr(cut + versions_infix.size()));
    std::set<std::uint64_t>& versions = models[version ? name.substr(0, cut) : name];
    if (version) versions.insert(*version);
  }
  Json index = Json::array();
  for (auto& [name, versions] : models) {
    if (versions.empty()) versions.insert(1);
    for (const std::uint64_t version : versions) {
      index.push_back({{"name", name},
                       {"version", std::to_string(version)},
                       {"state", "READY"},
                       {"reason", ""}});
    }
  }
  return to_text(index);
}

}  // namespace roost::protocol::http
