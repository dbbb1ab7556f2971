// The description of a stored graph in format 1. JSON would lose NaNs and text that is not UTF-8.
#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "store/encoding.hpp"

namespace roost {
namespace {

template <class T, class Wanted>
concept Is = std::same_as<std::remove_const_t<T>, Wanted>;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// The members of each struct, in the order in which they are stored. Taking them all apart makes a
// new member a compile error here.
auto members(Is<Port> auto& port) {
  auto& [name, kind, dtype, shape] = port;
  return std::tie(name, kind, dtype, shape);
}
auto members(Is<Attribute> auto& attribute) {
  auto& [name, value] = attribute;
  return std::tie(name, value);
}
auto members(Is<Node> auto& node) {
  auto& [op, name, inputs, outputs, attributes] = node;
  return std::tie(op, name, inputs, outputs, attributes);
}
auto members(Is<Constant> auto& constant) {
  auto& [name, value] = constant;
  return std::tie(name, value);
}
auto members(Is<GraphOutput> auto& output) {
  auto& [port, value] = output;
  return std::tie(port, value);
}
auto members(Is<GraphSpec> auto& spec) {
  auto& [opset, inputs, constants, nodes, outputs] = spec;
  return std::tie(opset, inputs, constants, nodes, outputs);
}
auto members(Is<Buckets> auto& buckets) {
  auto& [symbol, sizes] = buckets;
  return std::tie(symbol, sizes);
}
auto members(Is<GraphSettings> auto& settings) {
  auto& [precision, max_batch, max_delay_seconds, pad, tile] = settings;
  return std::tie(precision, max_batch, max_delay_seconds, pad, tile);
}
auto members(Is<StoredGraph> auto& graph) {
  auto& [spec, settings, uses, ragged] = graph;
  return std::tie(spec, settings, uses, ragged);
}
auto members(Is<FieldSpec> auto& field) {
  auto& [name, dtype, shape] = field;
  return std::tie(name, dtype, shape);
}

struct Writer {
  std::string bytes;

  void raw(const void* data, std::size_t size) {
    if (size > 0) bytes.append(static_cast<const char*>(data), size);
  }
  void put(const std::string& text) {
    put(std::uint64_t{text.size()});
    bytes += text;
  }
  void put(const Tensor& tensor) {
    put(tensor.dtype());
    put(tensor.shape());
    raw(tensor.data(), tensor.bytes());
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(std::uint64_t{items.size()});
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& maybe) {
    put(std::uint8_t{maybe.has_value()});
    if (maybe) put(*maybe);
  }
  template <class... Kinds>
  void put(const std::variant<Kinds...>& any) {
    put(static_cast<std::uint8_t>(any.index()));
    std::visit([this](const auto& value) { this->put(value); }, any);
  }
  template <class T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      raw(&value, sizeof value);
    } else {
      std::apply([this](const auto&... member) { (this->put(member), ...); }, members(value));
    }
  }
};

struct Reader {
  std::string_view rest;

  std::string_view raw(std::size_t size) {
    if (size > rest.size()) invalid("its description is cut short");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  void get(std::string& text) { text = raw(next<std::uint64_t>()); }
  void get(Tensor& tensor) {
    const auto dtype = next<DType>();
    const auto shape = next<Shape>();
    const std::string_view data = raw(byte_size(dtype, shape));
    tensor = Tensor(dtype, shape);
    std::memcpy(tensor.data(), data.data(), data.size());
  }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto count = next<std::uint64_t>(); count > 0; --count) get(items.emplace_back());
  }
  template <class T>
  void get(std::optional<T>& maybe) {
    if (next<std::uint8_t>() != 0) maybe = next<T>();
  }
  template <class... Kinds>
  void get(std::variant<Kinds...>& any) {
    int index = next<std::uint8_t>();
    if (!((index-- == 0 && (any = next<Kinds>(), true)) || ...)) invalid("a value has no type");
  }
  template <class T>
  void get(T& value) {
    if constexpr (Number<T>) {
      std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    } else {
      std::apply([this](auto&... member) { (this->get(member), ...); }, members(value));
    }
  }
};

}  // namespace

std::string encode_graph(const Record& record) {
  Writer writer;
  writer.put(record.fields);
  writer.put(*record.graph);
  return std::move(writer.bytes);
}

void decode_graph(std::string_view bytes, Record& record) {
  Reader reader{bytes};
  reader.get(record.fields);
  record.graph = std::make_shared<StoredGraph>(reader.next<StoredGraph>());
  if (!reader.rest.empty()) invalid("its description runs on past its end");
}

}  // namespace roost
