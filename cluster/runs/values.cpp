// What the coordinator of a run in stages does with values itself.
#include "cluster/runs/values.hpp"

#include "core/convert.hpp"
#include "core/overloaded.hpp"
#include "core/tensors_in.hpp"
#include "core/text.hpp"
#include "graph/check.hpp"
#include "graph/imports.hpp"
#include "store/merge_hits.hpp"
#include "store/row_shards.hpp"

namespace roost::cluster {
namespace {

void check_sparse_port(const Port& port, DType dtype, const Shape& shape, graph::Symbols& symbols) {
  if (port.kind != PortKind::sparse) {
    invalid("input {} is sparse, but the graph declares it dense; name it in `sparse`",
            quote(port.name));
  }
  graph::check_port(port, dtype, shape, symbols);
}

/// The rows of a table or a ring are not known here, and what is missing is for its reader to say.
/// How many rows there are is known only where they lie.
void check_rows(Port port, DType dtype, Shape row_shape, graph::Symbols& symbols) {
  if (port.shape && !port.shape->empty()) port.shape->front() = std::string();
  row_shape.insert(row_shape.begin(), 1);
  graph::check_port(port, dtype, row_shape, symbols);
}

void check_key(const Port& port, const Key& key, const graph::Bindings& bindings,
               graph::Symbols& symbols) {
  const auto found = bindings.find(key.name);
  if (found == bindings.end() || port.kind == PortKind::tuple) return;
  const Record& record = *found->second;
  if (record.kind == ObjectKind::tuple && key.field) {
    if (const auto field = record.find_field(*key.field)) {
      graph::check_port(port, record.fields[*field].dtype, record.fields[*field].shape, symbols);
    }
  } else if (record.kind == ObjectKind::tensor && !key.field) {
    graph::check_port(port, record.fields[0].dtype,
                      is_split(record) ? whole_shape(record) : record.fields[0].shape, symbols);
  } else if (record.kind == ObjectKind::sparse && !key.field) {
    check_sparse_port(port, record.fields[1].dtype, record.dense_shape, symbols);
  } else if (record.kind == ObjectKind::ring && !key.field) {
    check_rows(port, record.ring.dtype, record.ring.row_shape, symbols);
  } else if (record.kind == ObjectKind::table && key.field == "vector") {
    check_rows(port, record.table.dtype, {record.table.dim}, symbols);
  } else if (record.kind == ObjectKind::table && key.field) {
    const auto column = std::ranges::find(record.table.columns, *key.field, &ColumnSpec::name);
    if (column != record.table.columns.end()) check_rows(port, column->dtype, {}, symbols);
    if (key.field == "id") check_rows(port, DType::int64, {}, symbols);
  }
}

using FieldsByName = std::map<std::string_view, const Field*>;

Value pick_field(const Argument& argument, const std::string& name, FieldsByName& by_name) {
  if (std::holds_alternative<Sparse>(argument.value)) invalid("a sparse tensor has no fields");
  const auto* tuple = std::get_if<Tuple>(&argument.value);
  if (tuple == nullptr) invalid("a tensor has no fields");
  for (const Field& field : std::span(*tuple).subspan(by_name.size())) {
    if (!by_name.emplace(field.name, &field).second) {
      invalid("field {} is given twice", quote(field.name));
    }
  }
  const auto found = by_name.find(name);
  if (found == by_name.end()) fail(ErrorKind::not_found, "there is no field {}", quote(name));
  return std::get<Tensor>(found->second->tensor);
}

/// Without the places that hold no hit.
Hits strip(const Tensor& ids, const Tensor& distances) {
  const auto k = static_cast<std::size_t>(ids.shape()[1]);
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int64_t> real_ids;
  std::vector<float> real_distances;
  for (std::size_t place = 0; place < ids.size(); ++place) {
    if (const std::int64_t id = ids.values<std::int64_t>()[place]; id != INT64_MIN) {
      real_ids.push_back(id);
      real_distances.push_back(distances.values<float>()[place]);
    }
    if ((place + 1) % k == 0) offsets.push_back(std::ssize(real_ids));
  }
  return {std::move(offsets), std::move(real_ids), std::move(real_distances)};
}

}  // namespace

Arguments check_inputs(const std::vector<Port>& ports, const Arguments& inputs,
                       const graph::Bindings& bindings) {
  Arguments checked;
  graph::Symbols symbols;
  for (const Argument* given : graph::match_arguments(ports, inputs)) {
    const Port& port = ports[checked.size()];
    Argument& input = checked.emplace_back(*given);
    const bool is_tuple = std::holds_alternative<Tuple>(input.value);
    if (const auto* key = std::get_if<Key>(&input.value)) {
      check_key(port, *key, bindings, symbols);
    } else if (is_tuple != (port.kind == PortKind::tuple)) {
      invalid("input {} must {}be a tuple", quote(port.name), is_tuple ? "not " : "");
    } else if (const auto* sparse = std::get_if<Sparse>(&input.value)) {
      check_sparse_port(port, sparse->values.dtype(), sparse->shape, symbols);
    } else if (auto* tensor = std::get_if<Tensor>(&input.value)) {
      if (std::exchange(input.is_untyped, false) && port.dtype) {
        *tensor = convert(*tensor, *port.dtype, [&](std::size_t index) {
          return fmt::format("element {} of input {}", index, quote(port.name));
        });
      }
      graph::check_port(port, tensor->dtype(), tensor->shape(), symbols);
    }
  }
  return checked;
}

std::vector<Value> pick_given(const Cut& cut, const GraphRef& graph, const Arguments& checked) {
  std::vector<Value> values;
  std::map<std::size_t, FieldsByName> fields;
  const auto whole = Overloaded{[](const Key&) { return Value(); },
                                [](const auto& value) { return Value(value); }};
  for (const auto& [import, label] : cut.given) {
    try {
      if (import.kind == graph::Import::Kind::constant) {
        if (import.field) invalid("a tensor has no fields");
        values.emplace_back(std::get<GraphSpec>(graph).constants[import.place].value);
      } else if (import.field) {
        values.push_back(pick_field(checked[import.place], *import.field, fields[import.place]));
      } else {
        values.push_back(std::visit(whole, checked[import.place].value));
      }
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", label, error.what());
    }
  }
  return values;
}

std::vector<Tensor> merge_filled_hits(const std::vector<Tensor>& parts, Metric metric) {
  std::vector<Hits> hits;
  for (std::size_t i = 0; i < parts.size(); i += 2) hits.push_back(strip(parts[i], parts[i + 1]));
  const std::int64_t k = parts[0].shape()[1];
  const Hits best = merge_hits(k, metric, std::move(hits));
  // No query has fewer hits than one shard gave it, so what is left of these is the filling.
  std::vector<Tensor> merged{parts[0].clone(), parts[1].clone()};
  for (std::size_t query = 0; query < best.size(); ++query) {
    std::ranges::copy(best.ids(query), &merged[0].values<std::int64_t>()[query * k]);
    std::ranges::copy(best.distances(query), &merged[1].values<float>()[query * k]);
  }
  return merged;
}

std::size_t bytes_of(const Value& value) {
  std::size_t bytes = 0;
  for_tensors_in(value, [&](const auto& tensor) { bytes += tensor.bytes(); });
  return bytes;
}

Value clone(Value value) {
  for_tensors_in(value, Overloaded{[](Tensor& tensor) { tensor = tensor.clone(); },
                                   [](GpuTensor& tensor) { return to_host(tensor); }});
  return value;
}

StepInfo describe_transfer(const Carried& carried, const std::string& from, const std::string& to) {
  const auto step = [&](std::string_view what, const Shape& shape, std::size_t bytes) {
    return StepInfo{
        "transfer", to, {}, fmt::format("{} {} from {}", what, to_string(shape), from), 1, bytes};
  };
  if (const auto* offer = std::get_if<Offer>(&carried)) {
    return step(to_string(offer->dtype), offer->shape, offer->bytes());
  }
  const auto& value = std::get<Value>(carried);
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return step(to_string(tensor->dtype()), tensor->shape(), tensor->bytes());
  }
  const auto* sparse = std::get_if<Sparse>(&value);
  return step(sparse != nullptr ? "sparse" : "tuple", sparse != nullptr ? sparse->shape : Shape(),
              bytes_of(value));
}

}  // namespace roost::cluster
