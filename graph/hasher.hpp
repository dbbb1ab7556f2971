// 128-bit fingerprints, by which the caches know graphs, plans and packed matrices.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "roost/tensor.hpp"

namespace roost::graph {

using Hash = std::array<std::uint64_t, 2>;

struct FirstWord {
  std::size_t operator()(const Hash& hash) const { return hash[0]; }
};

/// Lists are added with their lengths, so that different sequences never give the same bytes.
class Hasher {
 public:
  Hasher() { bytes_.reserve(256); }

  template <class... Values>
  Hasher& add(const Values&... values) {
    (one(values), ...);
    return *this;
  }

  [[nodiscard]] Hash finish() const;

 private:
  template <class T>
  void one(const T& value) {
    static_assert(std::is_scalar_v<T> || std::has_unique_object_representations_v<T>);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void one(const std::string& text) { add(text.size()).bytes_.append(text); }
  void one(const Tensor& tensor);

  template <class T>
  void one(const std::vector<T>& list) {
    one(list.size());
    for (const T& item : list) one(item);
  }
  template <class T>
  void one(const std::optional<T>& value) {
    one(value.has_value());
    if (value) one(*value);
  }
  template <class... T>
  void one(const std::variant<T...>& value) {
    one(value.index());
    std::visit([this](const auto& chosen) { this->one(chosen); }, value);
  }

  std::string bytes_;
};

template <class... Values>
Hash hash_of(const Values&... values) {
  return Hasher().add(values...).finish();
}

}  // namespace roost::graph
