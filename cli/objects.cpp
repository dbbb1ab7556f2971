// `roost put`, `get` and `rm`.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/access.hpp"
#include "cli/npy.hpp"
#include "cli/output.hpp"
#include "cli/selection.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

Json to_json(const std::string& name, DType dtype, const Shape& shape) {
  return {{"name", name}, {"dtype", to_string(dtype)}, {"shape", shape}};
}

Tensor fetch(const Client& client, const GetArgs& args) {
  if (!args.ids_file.empty()) {
    return client.table(args.name).get(NpyFile(args.ids_file).read()).vectors;
  }
  GetOptions options{.field = args.field};
  if (!args.rows.empty()) options.rows = parse_slice(args.rows);
  if (!args.field) {
    const ObjectInfo info = client.info(args.name);
    if (info.kind != ObjectKind::tensor) {
      fail(ErrorKind::conflict, "{} is a {}; give {}", quote(args.name), to_string(info.kind),
           info.table ? "--ids" : "--field");
    }
  }
  return client.get(args.name, std::move(options));
}

}  // namespace

void run(const Common& common, const PutArgs& args) {
  PutOptions options = args.options;
  options.place = parse_place(args.place);
  const NpyFile file(args.file);
  const DType dtype = args.dtype.empty() ? file.dtype() : parse_dtype(args.dtype);
  const Client client = connect(common);
  const std::uint64_t version = client.put(args.name, file.read().as(dtype), options);
  Json json = to_json(args.name, dtype, file.shape());
  json["version"] = version;
  print_result(common, json,
               fmt::format("stored {}: {} {}, version {}", printable(args.name), to_string(dtype),
                           to_string(file.shape()), version));
}

void run(const Common& common, const GetArgs& args) {
  const Client client = connect(common);
  Tensor tensor = fetch(client, args);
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

void run(const Common& common, const RemoveArgs& args) {
  const Client client = connect(common);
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
