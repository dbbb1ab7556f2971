// `roost ls`: what each object is, where it lies and how long it lasts.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/access.hpp"
#include "cli/graphs.hpp"
#include "cli/output.hpp"

namespace roost::cli {
namespace {

Json to_json(const ObjectInfo& info) {
  Json json{{"name", info.name},
            {"kind", to_string(info.kind)},
            {"bytes", info.bytes},
            {"place", to_string(info.place)},
            {"location", info.location},
            {"devices", info.devices},
            {"version", info.version},
            {"durable", info.durable},
            {"ttl_seconds", info.ttl_seconds ? Json(*info.ttl_seconds) : Json()}};
  if (!info.copies.empty()) json.update({{"replicas", info.replicas}, {"copies", info.copies}});
  if (info.graph) {
    json.update(cli::to_json(*info.graph));
    return json;
  }
  if (info.kind == ObjectKind::tuple) {
    json["fields"] = Json::array();
    for (const FieldInfo& field : info.fields) {
      json["fields"].push_back({{"name", field.name},
                                {"dtype", to_string(field.dtype)},
                                {"shape", field.shape},
                                {"location", field.location}});
    }
    return json;
  }
  json.update({{"dtype", to_string(info.dtype)}, {"shape", info.shape}});
  if (info.ring) json["capacity"] = info.ring->capacity;
  if (info.table) {
    Json columns = Json::object();
    for (const ColumnSpec& each : info.table->columns) columns[each.name] = to_string(each.dtype);
    json.update({{"metric", to_string(info.table->metric)},
                 {"shards", info.table->shards},
                 {"columns", columns}});
  }
  return json;
}

std::string location(const ObjectInfo& info) {
  if (info.location == "host") return "host";
  return fmt::format("{}{}", fmt::join(info.devices, ","), info.location == "mixed" ? ",host" : "");
}

// Such as "2/2 a,b": the fewest copies that a shard has, of those that it should, and the nodes.
std::string copies(const ObjectInfo& info) {
  std::set<std::string> nodes;
  std::size_t fewest = info.copies[0].size();
  for (const Strings& shard : info.copies) {
    fewest = std::min(fewest, shard.size());
    for (const std::string& node : shard) nodes.insert(printable(node));
  }
  return fmt::format("{}/{} {}{}", fewest, info.replicas, fmt::join(nodes, ","),
                     info.copies.size() > 1 ? fmt::format(" ({} shards)", info.copies.size()) : "");
}

template <class Named>
std::string some_names(const std::vector<Named>& all) {
  constexpr std::size_t shown = 8;
  Strings parts;
  for (std::size_t i = 0; i < std::min(all.size(), shown); ++i) {
    parts.push_back(printable(all[i].name));
  }
  if (all.size() > shown) parts.push_back(fmt::format("and {} more", all.size() - shown));
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string details(const ObjectInfo& info) {
  if (info.graph) {
    return fmt::format("({}) -> {}", some_names(info.graph->inputs),
                       some_names(info.graph->outputs));
  }
  if (info.ring) return fmt::format("capacity {}", info.ring->capacity);
  if (info.kind == ObjectKind::tuple && !info.fields.empty()) return some_names(info.fields);
  Strings parts;
  if (info.table) {
    parts.emplace_back(to_string(info.table->metric));
    for (const ColumnSpec& column : info.table->columns) {
      parts.push_back(fmt::format("{}: {}", printable(column.name), to_string(column.dtype)));
    }
  }
  return parts.empty() ? "-" : fmt::to_string(fmt::join(parts, ", "));
}

Strings to_cells(const ObjectInfo& info) {
  const bool has_parts = info.kind == ObjectKind::tuple || info.graph;
  return {printable(info.name),
          std::string(to_string(info.kind)),
          std::string(has_parts ? "-" : to_string(info.dtype)),
          has_parts ? "-" : to_string(info.shape),
          format_bytes(info.bytes),
          std::string(to_string(info.place)),
          location(info),
          info.durable ? "yes" : "no",
          info.ttl_seconds ? fmt::format("{:.0f} s", *info.ttl_seconds) : "-",
          details(info)};
}

}  // namespace

void run(const Common& common, const ListArgs& args) {
  const Client client = connect(common);
  Json objects = Json::array();
  std::vector<Strings> lines{
      {"NAME", "KIND", "DTYPE", "SHAPE", "SIZE", "PLACE", "LOCATION", "DURABLE", "TTL", "DETAILS"}};
  Strings copy_cells{"COPIES"};
  bool in_cluster = false;
  for (const std::string& name : client.list(args.prefix)) {
    try {
      const ObjectInfo info = client.info(name);
      objects.push_back(to_json(info));
      lines.push_back(to_cells(info));
      copy_cells.push_back(info.copies.empty() ? "-" : copies(info));
      in_cluster = in_cluster || !info.copies.empty();
    } catch (const Error& error) {
      // Another client may have deleted it since it was listed.
      if (error.kind() != ErrorKind::not_found) throw;
    }
  }
  for (std::size_t i = 0; in_cluster && i < lines.size(); ++i) {
    lines[i].insert(lines[i].end() - 1, copy_cells[i]);
  }
  print_result(common, {{"objects", objects}}, tabulate(lines));
}

}  // namespace roost::cli
