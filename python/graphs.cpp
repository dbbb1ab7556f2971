// Binds the builder of graphs, the ONNX loader, and the functions on sparse tensors.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/sparse.hpp"
#include "core/text.hpp"
#include "python/gil.hpp"
#include "python/inputs.hpp"
#include "roost/roost.hpp"

namespace roost::python {
namespace {

using Arg = nb::handle;

Operand to_operand(Arg value) {
  if (value.is_none()) return std::nullopt;
  if (nb::isinstance<GraphValue>(value)) return nb::cast<const GraphValue&>(value);
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyLong_Check(value.ptr())) return to_integer(value, "a number in a graph");
  if (PyFloat_Check(value.ptr())) return to_real(value, "a number in a graph");
  return view_array(value);
}

Attribute to_attribute(Arg key, Arg value) {
  std::string name = to_text(key, "an attribute's name");
  const std::string what = "attribute " + quote(name);
  if (PyLong_Check(value.ptr())) return {std::move(name), to_integer(value, what)};
  if (PyFloat_Check(value.ptr())) return {std::move(name), to_real(value, what)};
  if (PyUnicode_Check(value.ptr())) return {std::move(name), to_text(value, what)};
  if (!PyList_Check(value.ptr())) return {std::move(name), view_array(value)};
  bool has_text = false;
  bool has_real = false;
  for (const Arg item : value) {
    has_text |= PyUnicode_Check(item.ptr());
    has_real |= PyFloat_Check(item.ptr());
  }
  const std::string each = "each item of " + what;
  if (has_text) return {std::move(name), to_texts(value, each)};
  if (has_real) return {std::move(name), to_each(value, each, to_real)};
  return {std::move(name), to_each(value, each, to_integer)};
}

Dimension to_dimension(Arg axis, std::string_view what) {
  if (axis.is_none()) return "";
  if (PyUnicode_Check(axis.ptr())) return to_text(axis, what);
  return to_integer(axis, what);
}

Graph new_graph(Arg opset) {
  return Graph(opset.is_none() ? newest_opset : to_integer(opset, "opset"));
}

GraphValue input(Graph& graph, Arg name, Arg dtype, Arg shape, Arg sparse) {
  Port port{to_text(name, "the name"),
            to_flag(sparse, "sparse") ? PortKind::sparse : PortKind::tensor};
  if (!dtype.is_none()) port.dtype = parse_dtype(to_text(dtype, "dtype"));
  if (!shape.is_none()) port.shape = to_each(shape, "each axis, unless it is named,", to_dimension);
  return graph.input(std::move(port));
}

GraphValue tuple_input(Graph& graph, Arg name) {
  return graph.tuple_input(to_text(name, "the name"));
}

GraphValue constant(Graph& graph, Arg array, Arg dtype) {
  const Tensor value = view_array(array);
  return graph.constant(dtype.is_none() ? value : value.as(parse_dtype(to_text(dtype, "dtype"))));
}

std::vector<GraphValue> op(Graph& graph, Arg name, Arg inputs, Arg attributes, Arg outputs) {
  Operands operands;
  for (const Arg value : nb::cast<nb::list>(inputs)) operands.push_back(to_operand(value));
  Attributes named;
  for (const auto [key, value] : nb::cast<nb::dict>(attributes)) {
    named.push_back(to_attribute(key, value));
  }
  return graph.op(to_text(name, "the operator"), operands, std::move(named),
                  to_unsigned(outputs, "outputs"));
}

GraphValue key(Graph& graph, Arg name) {
  return graph.key(to_text(name, "the name"));
}

GraphValue call(Graph& graph, Arg name, Arg inputs) {
  std::vector<std::pair<std::string, Operand>> named;
  for (const auto [key, value] : nb::cast<nb::dict>(inputs)) {
    named.emplace_back(to_text(key, "an input's name"), to_operand(value));
  }
  return graph.call(to_text(name, "the graph's name"), named);
}

std::pair<GraphValue, GraphValue> search(Graph& graph, Arg table, Arg queries, Arg k) {
  return graph.search(to_text(table, "the table's name"), to_operand(queries), to_integer(k, "k"));
}

GraphValue embedding_bag(Graph& graph, Arg table, Arg ids, Arg weights, Arg mode) {
  return graph.embedding_bag(to_operand(table), to_operand(ids), to_operand(weights),
                             to_text(mode, "mode"));
}

void output(Graph& graph, Arg name, Arg value) {
  graph.output(to_text(name, "the name"), to_operand(value));
}

GraphValue field(const GraphValue& value, Arg name) {
  return value[to_text(name, "the field")];
}

void rename(const GraphValue& value, Arg name) {
  value.named(to_text(name, "the name"));
}

GraphSpec read_onnx(Arg path) {
  const std::filesystem::path file = to_path(path, "the model");
  return without_gil([&] { return load_onnx(file); });
}

GraphSpec parse_onnx(Arg model) {
  const auto bytes = nb::cast<nb::bytes>(model);
  const std::span content(bytes.c_str(), bytes.size());
  return without_gil([&] { return load_onnx(std::as_bytes(content)); });
}

// The offsets are copied: any that changed after their check would lead outside the ids.
nb::tuple from_offsets(Arg ids, Arg offsets, Arg width, Arg weights) {
  std::optional<Tensor> values;
  if (!weights.is_none()) values = view_array(weights).clone();
  Sparse sparse = Sparse::from_offsets(view_array(ids), view_array(offsets).clone(),
                                       to_integer(width, "width"), values);
  return nb::make_tuple(to_array(std::move(sparse.indices)), to_array(std::move(sparse.values)),
                        nb::tuple(nb::cast(sparse.shape)));
}

void check(Arg sparse) {
  Inputs inputs(Inputs::Mode::lend);
  check_sparse(inputs.sparse(sparse));
}

}  // namespace

void bind_graphs(nb::module_& scope) {
  const nb::class_<GraphSpec> models(scope, "Model");
  nb::class_<GraphValue> values(scope, "GraphValue");
  values.def_prop_ro("name", &GraphValue::name);
  define_method(values, "field", field);
  define_method(values, "rename", rename);

  nb::class_<Graph> graphs(scope, "Graph");
  define_method(graphs, "input", input);
  define_method(graphs, "tuple_input", tuple_input);
  define_method(graphs, "constant", constant);
  define_method(graphs, "op", op);
  define_method(graphs, "key", key);
  define_method(graphs, "call", call);
  define_method(graphs, "search", search);
  define_method(graphs, "embedding_bag", embedding_bag);
  define_method(graphs, "output", output);

  define(scope, "new_graph", new_graph);
  define(scope, "read_onnx", read_onnx);
  define(scope, "parse_onnx", parse_onnx);
  define(scope, "operators", operators);
  define(scope, "from_offsets", from_offsets);
  define(scope, "check_sparse", check);
}

}  // namespace roost::python
