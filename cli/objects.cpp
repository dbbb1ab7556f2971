// `roost put`, `get`, `ls` and `rm`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>

#include "cli/npy.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

Json to_json(const std::string& name, DType dtype, const Shape& shape) {
  return {{"name", name}, {"dtype", to_string(dtype)}, {"shape", shape}};
}

Json to_json(const ObjectInfo& info) {
  Json json = to_json(info.name, info.dtype, info.shape);
  json.update({{"kind", info.table ? "table" : "tensor"},
               {"bytes", info.bytes},
               {"place", to_string(info.place)},
               {"devices", info.devices},
               {"version", info.version}});
  if (info.table) {
    Json columns = Json::object();
    for (const ColumnSpec& each : info.table->columns) columns[each.name] = to_string(each.dtype);
    json.update({{"metric", to_string(info.table->metric)},
                 {"shards", info.table->shards},
                 {"columns", columns}});
  }
  return json;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB", "PB", "EB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  while (value >= 999.5) {
    value /= 1000;
    ++unit;
  }
  return fmt::format("{:.3g} {}", value, units.at(unit));
}

Strings to_cells(const ObjectInfo& info) {
  std::string kind = "tensor";
  if (info.table) {
    kind = fmt::format("{} table", to_string(info.table->metric));
    for (const ColumnSpec& column : info.table->columns) {
      kind += fmt::format(", {}: {}", printable(column.name), to_string(column.dtype));
    }
  }
  return {printable(info.name),
          std::string(to_string(info.dtype)),
          to_string(info.shape),
          format_bytes(info.bytes),
          info.place == Place::host ? "host" : fmt::to_string(fmt::join(info.devices, ",")),
          kind};
}

}  // namespace

void run(const Common& common, const PutArgs& args) {
  PutOptions options = args.options;
  options.place = parse_place(args.place);
  const NpyFile file(args.file);
  const DType dtype = args.dtype.empty() ? file.dtype() : parse_dtype(args.dtype);
  const Client client = connect(common.address);
  const std::uint64_t version = client.put(args.name, file.read().as(dtype), options);
  Json json = to_json(args.name, dtype, file.shape());
  json["version"] = version;
  print_result(common, json,
               fmt::format("stored {}: {} {}, version {}", printable(args.name), to_string(dtype),
                           to_string(file.shape()), version));
}

void run(const Common& common, const GetArgs& args) {
  const Client client = connect(common.address);
  Tensor tensor = args.ids_file.empty()
                      ? client.get(args.name)
                      : client.table(args.name).get(NpyFile(args.ids_file).read()).vectors;
  if (!args.dtype.empty()) {
    tensor = tensor.as(parse_dtype(args.dtype));
  } else if (tensor.dtype() == DType::bfloat16) {
    print_note("NumPy has no bfloat16, so the same values are written as float32");
    tensor = tensor.as(DType::float32);
  }
  write_npy(args.file, tensor);
  Json json = to_json(args.name, tensor.dtype(), tensor.shape());
  json["file"] = args.file;
  print_result(common, json,
               fmt::format("wrote {}: {} {}", printable(args.file), to_string(tensor.dtype()),
                           to_string(tensor.shape())));
}

void run(const Common& common, const ListArgs& args) {
  const Client client = connect(common.address);
  Json objects = Json::array();
  std::vector<Strings> lines{{"NAME", "DTYPE", "SHAPE", "SIZE", "WHERE", "KIND"}};
  for (const std::string& name : client.list(args.prefix)) {
    try {
      const ObjectInfo info = client.info(name);
      objects.push_back(to_json(info));
      lines.push_back(to_cells(info));
    } catch (const Error& error) {
      // Another client may have deleted it since it was listed.
      if (error.kind() != ErrorKind::not_found) throw;
    }
  }
  print_result(common, {{"objects", objects}}, tabulate(lines));
}

void run(const Common& common, const RemoveArgs& args) {
  const Client client = connect(common.address);
  if (args.rows.ids_file.empty() && args.rows.where.empty()) {
    client.remove(args.name);
    print_result(common, {{"name", args.name}}, "deleted " + printable(args.name));
    return;
  }
  const Selection rows = read_selection(table_spec(client.info(args.name)), args.rows);
  const std::int64_t count = client.call(DeleteRows{args.name, rows}).count;
  print_result(common, {{"name", args.name}, {"deleted", count}},
               fmt::format("deleted {} rows of {}", count, printable(args.name)));
}

}  // namespace roost::cli
