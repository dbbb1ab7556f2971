// One function for each kind of request, which fills it in from Python's arguments.
#include "core/requests.hpp"
#include "core/text.hpp"
#include "python/inputs.hpp"
#include "roost/graph_builder.hpp"

namespace roost::python {
namespace {

using Arg = nb::handle;

std::string to_name(Arg name) {
  return to_text(name, "the name");
}

std::optional<std::int64_t> to_replicas(Arg replicas) {
  return to_optional(replicas, "replicas", to_integer);
}

std::vector<Column> to_columns(Inputs& in, Arg given) {
  std::vector<Column> columns;
  for (const auto [key, values] : nb::cast<nb::dict>(given)) {
    std::string name = to_text(key, "a column's name");
    if (nb::isinstance<nb::list>(values)) {
      Strings texts = to_texts(values, "each value of column " + quote(name));
      columns.push_back({std::move(name), std::move(texts)});
    } else {
      columns.push_back({std::move(name), in.tensor(values)});
    }
  }
  return columns;
}

Selection to_selection(Inputs& in, Arg ids, Arg where) {
  Selection rows;
  if (!ids.is_none()) rows.ids = in.tensor(ids);
  if (!where.is_none()) rows.where = nb::cast<const Condition&>(where);
  return rows;
}

template <class Variant>
Variant to_value(Inputs& in, Arg given) {
  if (nb::isinstance<nb::tuple>(given)) return in.sparse(given);
  if (!nb::isinstance<nb::dict>(given)) {
    return std::visit([](auto tensor) -> Variant { return tensor; }, in.host_or_gpu(given));
  }
  Tuple fields;
  for (const auto [name, array] : nb::borrow<nb::dict>(given)) {
    fields.push_back({to_text(name, "a field's name"), in.host_or_gpu(array)});
  }
  return fields;
}

Request put(Inputs& in, Arg name, Arg value, Arg place, Arg device, Arg if_version, Arg ttl,
            Arg durable, Arg shards, Arg replicas) {
  PutOptions options{parse_place(to_text(place, "place")),
                     to_optional(device, "device", to_text),
                     to_optional(if_version, "if_version", to_unsigned),
                     to_optional(ttl, "ttl", to_real),
                     to_flag(durable, "durable"),
                     to_integer(shards, "shards"),
                     to_replicas(replicas)};
  return Put{to_name(name), to_value<Value>(in, value), std::move(options)};
}

Request get(Inputs& /*in*/, Arg name, Arg field, Arg rows, Arg gpu) {
  return Get{to_name(name),
             {to_optional(field, "field", to_text), to_optional(rows, "rows", to_slice),
              to_optional(gpu, "the number of the device", to_integer)}};
}

Request wait(Inputs& /*in*/, Arg name, Arg newer_than) {
  return Wait{to_name(name), to_unsigned(newer_than, "newer_than")};
}

Request info(Inputs& /*in*/, Arg name) {
  return Info{to_name(name)};
}

Request names(Inputs& /*in*/, Arg prefix) {
  return List{to_text(prefix, "the prefix")};
}

Request remove(Inputs& /*in*/, Arg name, Arg if_version) {
  return Delete{to_name(name), to_optional(if_version, "if_version", to_unsigned)};
}

Request stats(Inputs& /*in*/) {
  return GetStats{};
}

Request nodes(Inputs& /*in*/) {
  return GetNodes{};
}

template <NodeAction Action>
Request manage(Inputs& /*in*/, Arg node) {
  return ManageNode{to_text(node, "the node's name"), Action};
}

Request create_table(Inputs& /*in*/, Arg name, Arg dim, Arg metric, Arg columns, Arg dtype,
                     Arg shards, Arg durable, Arg exist_ok, Arg replicas) {
  TableSpec spec{.dim = to_integer(dim, "dim"),
                 .metric = parse_metric(to_text(metric, "metric")),
                 .dtype = parse_dtype(to_text(dtype, "dtype")),
                 .shards = to_integer(shards, "shards"),
                 .durable = to_flag(durable, "durable")};
  for (const auto [column, type] : nb::cast<nb::dict>(columns)) {
    spec.columns.push_back(
        {to_text(column, "a column's name"), parse_dtype(to_text(type, "a column's type"))});
  }
  return CreateTable{to_name(name), std::move(spec), to_flag(exist_ok, "exist_ok"),
                     to_replicas(replicas)};
}

Request upsert(Inputs& in, Arg name, Arg ids, Arg vectors, Arg columns) {
  return Upsert{to_name(name), in.tensor(ids), in.tensor(vectors), to_columns(in, columns)};
}

Request update(Inputs& in, Arg name, Arg ids, Arg columns) {
  return Update{to_name(name), in.tensor(ids), to_columns(in, columns)};
}

Request get_rows(Inputs& in, Arg name, Arg ids, Arg skip_missing) {
  return GetRows{to_name(name), in.tensor(ids), to_flag(skip_missing, "skip_missing")};
}

Request delete_rows(Inputs& in, Arg name, Arg ids, Arg where) {
  return DeleteRows{to_name(name), to_selection(in, ids, where)};
}

Request search(Inputs& in, Arg name, Arg queries, Arg k, Arg ids, Arg where, Arg radius,
               Arg columns) {
  Selection rows = to_selection(in, ids, where);
  SearchOptions options{to_integer(k, "k"), std::move(rows.ids), std::move(rows.where),
                        to_optional(radius, "radius", to_real),
                        to_texts(columns, "each of columns")};
  return Search{to_name(name), in.tensor(queries), std::move(options)};
}

Request distances(Inputs& in, Arg name, Arg queries, Arg ids, Arg where) {
  return Distances{to_name(name), in.tensor(queries), to_selection(in, ids, where)};
}

// A key comes as a pair, a sparse tensor as a triple, and an untyped one alone in a tuple.
Arguments to_arguments(Inputs& in, Arg given) {
  Arguments arguments;
  arguments.reserve(nb::len(given));
  for (const auto [name, value] : nb::cast<nb::dict>(given)) {
    Argument& argument = arguments.emplace_back(Argument{to_text(name, "an input's name")});
    if (nb::isinstance<nb::tuple>(value) && nb::len(value) == 2) {
      argument.value =
          Key{to_text(value[0], "a key's name"), to_optional(value[1], "a key's field", to_text)};
    } else {
      argument.is_untyped = nb::isinstance<nb::tuple>(value) && nb::len(value) == 1;
      argument.value =
          to_value<decltype(Argument::value)>(in, argument.is_untyped ? Arg(value[0]) : value);
    }
  }
  return arguments;
}

GraphSpec to_spec(Arg graph) {
  if (nb::isinstance<Graph>(graph)) return nb::cast<const Graph&>(graph);
  // A model is loaded for one request, and a node can free weights that only the request has.
  return std::move(nb::cast<GraphSpec&>(graph));
}

GraphRef to_reference(Arg graph) {
  return PyUnicode_Check(graph.ptr()) ? GraphRef(to_name(graph)) : GraphRef(to_spec(graph));
}

Request put_graph(Inputs& in, Arg name, Arg graph, Arg warm, Arg sparse, Arg pad, Arg tile,
                  Arg precision, Arg max_batch, Arg max_delay, Arg place, Arg device,
                  Arg if_version, Arg durable, Arg replicas) {
  GraphOptions options{
      {parse_precision(to_text(precision, "precision")),
       to_optional(max_batch, "max_batch", to_integer), to_real(max_delay, "max_delay")},
      to_texts(sparse, "each of sparse"),
      {},
      parse_place(to_text(place, "place")),
      to_optional(device, "device", to_text),
      to_optional(if_version, "if_version", to_unsigned),
      to_flag(durable, "durable"),
      to_replicas(replicas)};
  for (const auto [symbol, sizes] : nb::cast<nb::dict>(pad)) {
    options.settings.pad.push_back(
        {to_text(symbol, "each axis of pad"), to_each(sizes, "each size of pad", to_integer)});
  }
  options.settings.tile = to_each(tile, "each size of tile", to_integer);
  for (const Arg example : warm) options.warm.push_back({to_arguments(in, example)});
  return PutGraph{to_name(name), to_spec(graph), std::move(options)};
}

Request run(Inputs& in, Arg graph, Arg inputs, Arg persist, Arg place, Arg durable, Arg priority,
            Arg device, Arg optimize) {
  RunOptions options{{},
                     parse_place(to_text(place, "place")),
                     to_flag(durable, "durable"),
                     to_integer(priority, "priority"),
                     to_optional(device, "device", to_text),
                     to_flag(optimize, "optimize")};
  for (const auto [output, name] : nb::cast<nb::dict>(persist)) {
    options.persist.push_back(
        {to_text(output, "each output of persist"), to_text(name, "each name of persist")});
  }
  return Run{to_reference(graph), to_arguments(in, inputs), std::move(options)};
}

Request explain(Inputs& in, Arg of_run, Arg profile) {
  return Explain{std::get<Run>(nb::cast<const Recipe&>(of_run).build(in)),
                 to_flag(profile, "profile")};
}

Request create_ring(Inputs& /*in*/, Arg name, Arg capacity, Arg row_shape, Arg dtype, Arg durable,
                    Arg device, Arg exist_ok, Arg replicas) {
  return CreateRing{
      to_name(name),
      {to_integer(capacity, "capacity"), to_each(row_shape, "each size of row_shape", to_integer),
       parse_dtype(to_text(dtype, "dtype")), to_flag(durable, "durable")},
      {to_optional(device, "device", to_text), to_flag(exist_ok, "exist_ok"),
       to_replicas(replicas)}};
}

Request append(Inputs& in, Arg name, Arg rows) {
  return Append{to_name(name), in.tensor(rows)};
}

Request read(Inputs& /*in*/, Arg name, Arg last) {
  return read_ring(to_name(name), to_optional(last, "last", to_integer));
}

Request open_stream(Inputs& /*in*/, Arg graph, Arg axis, Arg idle, Arg device) {
  return OpenStream{to_reference(graph),
                    to_integer(axis, "axis"),
                    {to_real(idle, "idle"), to_optional(device, "device", to_text)}};
}

Request push_stream(Inputs& in, Arg stream, Arg sequence, Arg inputs, Arg flush) {
  return PushStream{to_unsigned(stream, "the stream"), to_unsigned(sequence, "the sequence"),
                    to_arguments(in, inputs), to_flag(flush, "flush")};
}

Request close_stream(Inputs& /*in*/, Arg stream) {
  return CloseStream{to_unsigned(stream, "the stream")};
}

/// Binds a function that takes the arguments of `build` and returns its `Recipe`.
template <class... Args>
void define_request(nb::module_& scope, const char* name, Request (*build)(Inputs&, Args...)) {
  scope.def(
      name,
      [build](Args... args) {
        return Recipe{
            [build, ... kept = nb::borrow(args)](Inputs& in) { return build(in, kept...); }};
      },
      std::conditional_t<true, nb::arg, Args>().none()...);
}

}  // namespace

void bind_requests(nb::module_& scope) {
  const nb::class_<Recipe> request(scope, "Request");
  define_request(scope, "put", put);
  define_request(scope, "get", get);
  define_request(scope, "wait", wait);
  define_request(scope, "info", info);
  define_request(scope, "names", names);
  define_request(scope, "delete", remove);
  define_request(scope, "stats", stats);
  define_request(scope, "nodes", nodes);
  define_request(scope, "drain", manage<NodeAction::drain>);
  define_request(scope, "resume", manage<NodeAction::resume>);
  define_request(scope, "forget", manage<NodeAction::forget>);
  define_request(scope, "create_table", create_table);
  define_request(scope, "upsert", upsert);
  define_request(scope, "update", update);
  define_request(scope, "get_rows", get_rows);
  define_request(scope, "delete_rows", delete_rows);
  define_request(scope, "search", search);
  define_request(scope, "distances", distances);
  define_request(scope, "put_graph", put_graph);
  define_request(scope, "run", run);
  define_request(scope, "explain", explain);
  define_request(scope, "create_ring", create_ring);
  define_request(scope, "append", append);
  define_request(scope, "read_ring", read);
  define_request(scope, "open_stream", open_stream);
  define_request(scope, "push_stream", push_stream);
  define_request(scope, "close_stream", close_stream);
}

}  // namespace roost::python
