// `roost put`: stores a file as a tensor or a tuple.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/access.hpp"
#include "cli/files/files.hpp"
#include "cli/graphs.hpp"
#include "cli/values.hpp"
#include "core/convert.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::cli {
namespace {

Tuple read_tuple(Container& file, std::optional<DType> dtype) {
  if (file.names().size() > Limits::tuple_fields) {
    invalid("{} has {} arrays; a tuple's limit is {}", quote(file.path()), file.names().size(),
            Limits::tuple_fields);
  }
  Tuple fields;
  for (const std::size_t part : file.rest()) {
    const Array array = file.take(part);
    // A model's indices and masks would not survive the rounding that is meant for its weights.
    const bool keeps_type = dtype && is_float(*dtype) && !is_float(array.dtype());
    fields.push_back({file.names()[part], array.read(keeps_type ? std::nullopt : dtype)});
  }
  return fields;
}

std::uint64_t send(const Client& client, const PutArgs& args, Value value, std::size_t bytes) {
  Put request{args.name, std::move(value), args.options};
  request.options.place = parse_place(args.place);
  Progress progress("storing " + format_bytes(bytes));
  auto reply = client.async(std::move(request));
  while (reply.wait_for(Seconds(0.2)) == std::future_status::timeout) progress.show_seconds();
  return reply.get().version;
}

void put_tuple(const Common& common, const Client& client, const PutArgs& args,
               const Tuple& fields) {
  Json json{{"name", args.name}, {"fields", Json::array()}};
  std::size_t bytes = 0;
  for (const Field& field : fields) {
    json["fields"].push_back(describe_tensor(field.name, std::get<Tensor>(field.tensor)));
    bytes += std::get<Tensor>(field.tensor).bytes();
  }
  const std::uint64_t version = send(client, args, fields, bytes);
  json["version"] = version;
  print_result(common, json,
               fmt::format("stored {}: a tuple of {} fields, {}, version {}", printable(args.name),
                           fields.size(), format_bytes(bytes), version));
}

void put_tensor(const Common& common, const Client& client, const PutArgs& args,
                const Tensor& tensor) {
  const std::uint64_t version = send(client, args, tensor, tensor.bytes());
  Json json = describe_tensor(args.name, tensor);
  json["version"] = version;
  print_result(common, json,
               fmt::format("stored {}: {} {}, version {}", printable(args.name),
                           to_string(tensor.dtype()), to_string(tensor.shape()), version));
}

}  // namespace

void run(const Common& common, const PutArgs& args) {
  if (is_onnx_file(args.file)) return put_model(common, args);
  refuse_model_options(args.model);
  std::optional<DType> dtype;
  if (!args.dtype.empty()) dtype = parse_dtype(args.dtype);
  Files files(args.csv);
  const Files::Part part = files.locate(args.file);
  const bool is_tuple = part.name.empty() && part.file.is_archive();
  if (is_tuple && args.options.shards != 1) {
    invalid("--shards is for one tensor; name it, as in {}", quote(args.file + ":NAME"));
  }
  const Client client = connect(common);
  if (is_tuple) return put_tuple(common, client, args, read_tuple(part.file, dtype));
  put_tensor(common, client, args, part.file.tensor(part.name, dtype).read(dtype));
}

}  // namespace roost::cli
