// What the files of the extension module share.
//
// None of them runs Python code. At exit the interpreter ends a daemon thread by unwinding it
// wherever it waits for the GIL, which nanobind's frames do not survive.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "roost/request.hpp"

namespace roost::python {

namespace nb = nanobind;

// Arguments. A wrong type or range is `invalid`, and `what` names the argument.
std::string to_text(nb::handle value, std::string_view what);
Strings to_texts(nb::handle list, std::string_view what);
Scalar to_scalar(nb::handle value, std::string_view what);
std::int64_t to_integer(nb::handle value, std::string_view what);
std::uint64_t to_unsigned(nb::handle value, std::string_view what);
double to_real(nb::handle value, std::string_view what);

/// Nothing for `None`, else the converted value.
template <class Convert>
auto to_optional(nb::handle value, std::string_view what, Convert convert) {
  return value.is_none() ? std::nullopt : std::optional(convert(value, what));
}

/// The elements of an array that `borrowable` accepts, valid while the array lives.
Tensor view_array(nb::handle array);

/// A writable array that takes over the tensor's elements.
nb::object to_array(Tensor tensor);

/// An array of `str` objects.
nb::object to_array(const Strings& strings);

/// Throws the reply if it is an `Error`.
nb::object to_python(Reply reply);

/// A request, good for one call, and the arrays whose memory it borrows.
struct Prepared {
  Request request;
  std::vector<nb::object> borrowed;
};

/// Binds a function that checks its own arguments, and so is shown `None` too.
template <class Result, class... Args>
void define(nb::module_& scope, const char* name, Result (*function)(Args...)) {
  scope.def(name, function, std::conditional_t<true, nb::arg, Args>().none()...);
}

void bind_arrays(nb::module_& scope);
void bind_conditions(nb::module_& scope);
void bind_requests(nb::module_& scope);
void bind_connection(nb::module_& scope);

}  // namespace roost::python
