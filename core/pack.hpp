// Any plain value as bytes, and back: a struct is its members in order. docs/storage.md has the
// rest.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "core/fail.hpp"
#include "core/fields.hpp"
#include "roost/request.hpp"

namespace roost {

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T, class... Kinds>
concept OneOf = (std::is_same_v<T, Kinds> || ...);

struct Packer {
  std::string bytes;
  /// If set, the elements of larger tensors are not copied, and those tensors are listed here.
  std::vector<Tensor>* apart = nullptr;

  void raw(const void* data, std::size_t size);
  void put_own(const std::string& text);
  void put_own(const Tensor& tensor);
  /// Throws `internal`: it is brought to the host first.
  static void put_own(const GpuTensor& tensor);
  void put_own(const Error& error);
  // Compiled once.
  void put_own(const Request& request);
  void put_own(const Reply& reply);

  template <class T>
  void put(const T& value) {
    if constexpr (OneOf<T, std::string, Tensor, GpuTensor, Error, Request, Reply>) {
      put_own(value);
    } else if constexpr (Number<T>) {
      raw(&value, sizeof value);
    } else if constexpr (is_a<T, std::vector>) {
      put(std::uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else if constexpr (is_a<T, std::optional>) {
      put(std::uint8_t{value.has_value()});
      if (value) put(*value);
    } else if constexpr (is_a<T, std::variant>) {
      put_chosen(value);
    } else {
      with_fields(value, [&](const auto&... member) { (this->put(member), ...); });
    }
  }

  template <class... Kinds>
  void put_chosen(const std::variant<Kinds...>& any) {
    put(static_cast<std::uint8_t>(any.index()));
    std::visit([this](const auto& chosen) { this->put(chosen); }, any);
  }
};

/// Throws `invalid` for what no `Packer` wrote.
struct Unpacker {
  std::string_view rest;
  /// The bytes of the tensors that were packed apart, if that was done.
  std::optional<std::span<const Tensor>> apart;

  std::string_view raw(std::size_t size);
  void get(std::string& text);
  void get(Tensor& tensor);
  static void get(GpuTensor& tensor);
  void get(Request& request);
  void get(Reply& reply);

  template <class T>
  T next() {
    if constexpr (std::is_same_v<T, Error>) {
      const auto kind = next<ErrorKind>();
      to_string(kind);  // Refuses a number that is no kind.
      return {kind, next<std::string>()};
    } else {
      T value{};
      get(value);
      return value;
    }
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = next<std::uint8_t>() != 0;
    } else if constexpr (Number<T>) {
      std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    } else if constexpr (is_a<T, std::vector>) {
      value.clear();
      for (auto count = next<std::uint64_t>(); count > 0; --count) get(value.emplace_back());
    } else if constexpr (is_a<T, std::optional>) {
      value.reset();
      if (next<bool>()) value.emplace(next<typename T::value_type>());
    } else if constexpr (is_a<T, std::variant>) {
      choose(value);
    } else {
      with_fields(value, [&](auto&... member) { (this->get(member), ...); });
    }
  }

  template <class... Kinds>
  void choose(std::variant<Kinds...>& any) {
    int index = next<std::uint8_t>();
    if (!((index-- == 0 && (any.template emplace<Kinds>(next<Kinds>()), true)) || ...)) {
      invalid("a value has no type");
    }
  }
};

}  // namespace roost
