// What an operator can ask about its node.
#include "graph/operator.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace roost::graph {
namespace {

template <class T>
constexpr bool is_list = false;
template <class T>
constexpr bool is_list<std::vector<T>> = true;

/// `given` as a `T`, if it can stand for one.
template <class T, class Given>
std::optional<T> read_as(const Given& given) {
  if constexpr (std::is_same_v<T, Given>) {
    return given;
  } else if constexpr (std::is_same_v<T, double> && std::is_same_v<Given, std::int64_t>) {
    return static_cast<double>(given);
  } else if constexpr (is_list<T> && is_list<Given>) {
    T list;
    for (const auto& item : given) {
      const auto read = read_as<typename T::value_type>(item);
      if (!read) return std::nullopt;
      list.push_back(*read);
    }
    return list;
  } else if constexpr (is_list<T>) {
    return read_as<T>(std::vector<Given>{given});
  } else {
    return std::nullopt;
  }
}

}  // namespace

Call::Call(Builder& builder, const Node& node, std::int64_t opset, std::vector<Lowered> inputs)
    : b(builder),
      opset(opset),
      node_(node),
      inputs_(std::move(inputs)),
      was_read_(node.attributes.size()) {}

bool Call::has(std::size_t input) const {
  return input < inputs() && (sparse(input) != nullptr || std::get<Val>(inputs_[input]));
}

Val Call::operator[](std::size_t input) const {
  if (!has(input)) invalid("input {} is missing", input);
  if (sparse(input) != nullptr) {
    fail(ErrorKind::unsupported,
         "input {} is sparse, which only matrix products, embedding bags and sums of rows take",
         input);
  }
  return std::get<Val>(inputs_[input]);
}

Vals Call::all() const {
  Vals values;
  for (std::size_t input = 0; input < inputs(); ++input) values.push_back((*this)[input]);
  return values;
}

const SparseVal* Call::sparse(std::size_t input) const {
  return input < inputs() ? std::get_if<SparseVal>(&inputs_[input]) : nullptr;
}

bool Call::wants(std::size_t output) const {
  return output < outputs() && !node_.outputs[output].empty();
}

template <class T>
std::optional<T> Call::find(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return std::nullopt;
  was_read_[found - node_.attributes.begin()] = true;
  auto value = std::visit([](const auto& given) { return read_as<T>(given); }, found->value);
  if (!value) invalid("attribute {} has the wrong type", quote(name));
  return value;
}

template std::optional<std::int64_t> Call::find(std::string_view);
template std::optional<double> Call::find(std::string_view);
template std::optional<std::string> Call::find(std::string_view);
template std::optional<Ints> Call::find(std::string_view);
template std::optional<std::vector<double>> Call::find(std::string_view);
template std::optional<Strings> Call::find(std::string_view);
template std::optional<Tensor> Call::find(std::string_view);

std::int64_t Call::integer(std::string_view name, std::int64_t fallback) {
  return find<std::int64_t>(name).value_or(fallback);
}

double Call::number(std::string_view name, double fallback) {
  return find<double>(name).value_or(fallback);
}

std::string Call::text(std::string_view name, std::string_view fallback) {
  return find<std::string>(name).value_or(std::string(fallback));
}

std::optional<Ints> Call::ints(std::string_view name, std::size_t input) {
  std::optional<Ints> attribute = find<Ints>(name);
  if (!has(input)) return attribute;
  if (attribute) invalid("{} is given both as an attribute and as an input", quote(name));
  return known_ints((*this)[input]);
}

void Call::check_attributes_were_read() const {
  const auto unread = std::ranges::find(was_read_, false);
  if (unread == was_read_.end()) return;
  fail(ErrorKind::unsupported, "attribute {} is unknown, or has no meaning here",
       quote(node_.attributes[unread - was_read_.begin()].name));
}

void Call::missing(std::string_view name) {
  invalid("attribute {} is missing", quote(name));
}

}  // namespace roost::graph
