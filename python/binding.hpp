// What the files of the extension module share.
//
// None of them runs Python code, but for signal handlers on the main thread. At exit the
// interpreter ends a daemon thread by unwinding it wherever it waits for the GIL, which nanobind's
// frames do not survive.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <span>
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
bool to_flag(nb::handle value, std::string_view what);
Slice to_slice(nb::handle value, std::string_view what);
/// Of what `os.fsencode` returns.
std::string to_path(nb::handle bytes, std::string_view what);

/// Nothing for `None`, else the converted value.
template <class Convert>
auto to_optional(nb::handle value, std::string_view what, Convert convert) {
  return value.is_none() ? std::nullopt : std::optional(convert(value, what));
}

/// The converted items of a list or tuple.
template <class Convert>
auto to_each(nb::handle items, std::string_view what, Convert convert) {
  std::vector<decltype(convert(items, what))> all;
  for (const nb::handle item : items) all.push_back(convert(item, what));
  return all;
}

/// A Python object that holds `value` for as long as it lives.
template <class T>
nb::object own(T value) {
  return nb::capsule(new T(std::move(value)),
                     [](void* owned) noexcept { delete static_cast<T*>(owned); });
}

/// A tensor on a GPU: a reply's, or another library's, which `owner` then keeps alive.
struct GpuArray {
  GpuTensor tensor;
  nb::object owner;
};

/// The elements of an array that `borrowable` accepts, valid while the array lives.
Tensor view_array(nb::handle array);

/// A writable array that takes over the tensor's elements.
nb::object to_array(Tensor tensor);

/// An array over the memory of `owner`. Strides count elements.
nb::object to_array(DType dtype, const Shape& shape, std::span<const std::int64_t> strides,
                    void* data, nb::object owner);

/// An array of `str` objects.
nb::object to_array(const Strings& strings);

/// Throws the reply if it is an `Error`.
nb::object to_python(Reply reply);

class Inputs;

/// A request that has yet to read its arguments, since whoever sends it chooses how.
struct Recipe {
  std::function<Request(Inputs&)> build;
};

/// Binds a function that checks its own arguments, and so is shown `None` too.
template <class Result, class... Args>
void define(nb::module_& scope, const char* name, Result (*function)(Args...)) {
  scope.def(name, function, std::conditional_t<true, nb::arg, Args>().none()...);
}

template <class Class, class Result, class Self, class... Args>
void define_method(nb::class_<Class>& type, const char* name, Result (*function)(Self&, Args...)) {
  type.def(name, function, std::conditional_t<true, nb::arg, Args>().none()...);
}

void bind_arrays(nb::module_& scope);
void bind_conditions(nb::module_& scope);
void bind_dlpack(nb::module_& scope);
void bind_graphs(nb::module_& scope);
void bind_mailbox(nb::module_& scope);
void bind_requests(nb::module_& scope);
void bind_connection(nb::module_& scope);

}  // namespace roost::python
