// Visits the fields of any aggregate in order, so that no list of them is written by hand.
#pragma once

#include <cstddef>
#include <type_traits>

namespace roost {

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): it initialises any field
};

/// The most initialisers that `T` accepts.
template <class T, class... Fields>
constexpr std::size_t count_fields() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

/// Calls `visit` once, with a reference to each field of `value`.
template <class T, class Visitor>
void with_fields(T& value, Visitor visit) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a list of names
#define ROOST_BIND(size, ...)      \
  if constexpr (count == (size)) { \
    auto& [__VA_ARGS__] = value;   \
    visit(__VA_ARGS__);            \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  if constexpr (count == 0) visit();
  ROOST_BIND(1, a)
  ROOST_BIND(2, a, b)
  ROOST_BIND(3, a, b, c)
  ROOST_BIND(4, a, b, c, d)
  ROOST_BIND(5, a, b, c, d, e)
  ROOST_BIND(6, a, b, c, d, e, f)
  ROOST_BIND(7, a, b, c, d, e, f, g)
  ROOST_BIND(8, a, b, c, d, e, f, g, h)
  ROOST_BIND(9, a, b, c, d, e, f, g, h, i)
  ROOST_BIND(10, a, b, c, d, e, f, g, h, i, j)
  ROOST_BIND(11, a, b, c, d, e, f, g, h, i, j, k)
  ROOST_BIND(12, a, b, c, d, e, f, g, h, i, j, k, l)
  ROOST_BIND(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  ROOST_BIND(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  ROOST_BIND(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  ROOST_BIND(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  ROOST_BIND(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
#undef ROOST_BIND
  static_assert(count <= 17, "add a line above");
}

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Args>
inline constexpr bool is_a<Template<Args...>, Template> = true;

}  // namespace roost
