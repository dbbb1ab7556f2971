// Reads text, numbers, slices and paths from Python objects.
#include <limits>

#include "core/fail.hpp"
#include "python/binding.hpp"

namespace roost::python {
namespace {

[[noreturn]] void wrong_type(nb::handle value, std::string_view what, std::string_view expected) {
  PyErr_Clear();
  invalid("{} must be {}, not {}", what, expected, nb::inst_name(value).c_str());
}

// An int64 where that holds the value, else a uint64.
Scalar to_whole(nb::handle value, std::string_view what) {
  const auto whole = nb::steal(PyNumber_Index(value.ptr()));
  if (!whole.is_valid() || PyBool_Check(value.ptr())) wrong_type(value, what, "an integer");
  int overflow = 0;
  const std::int64_t small = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
  if (overflow == 0) return small;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(whole.ptr());
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  invalid("{} does not fit in 64 bits", what);
}

}  // namespace

std::string to_text(nb::handle value, std::string_view what) {
  if (!PyUnicode_Check(value.ptr())) wrong_type(value, what, "a str");
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) {
    PyErr_Clear();
    invalid("{} holds a lone surrogate, which UTF-8 cannot encode", what);
  }
  return {text, static_cast<std::size_t>(size)};
}

Strings to_texts(nb::handle list, std::string_view what) {
  return to_each(list, what, to_text);
}

Scalar to_scalar(nb::handle value, std::string_view what) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyLong_Check(value.ptr())) return to_whole(value, what);
  if (PyFloat_Check(value.ptr())) return to_real(value, what);
  if (PyUnicode_Check(value.ptr())) return to_text(value, what);
  wrong_type(value, what, "a number or a str");
}

std::int64_t to_integer(nb::handle value, std::string_view what) {
  const Scalar whole = to_whole(value, what);
  if (const auto* large = std::get_if<std::uint64_t>(&whole)) {
    invalid("{} is {}; the limit is {}", what, *large, std::numeric_limits<std::int64_t>::max());
  }
  return std::get<std::int64_t>(whole);
}

std::uint64_t to_unsigned(nb::handle value, std::string_view what) {
  const Scalar whole = to_whole(value, what);
  if (const auto* large = std::get_if<std::uint64_t>(&whole)) return *large;
  const auto small = std::get<std::int64_t>(whole);
  if (small < 0) invalid("{} is {}, which is negative", what, small);
  return small;
}

double to_real(nb::handle value, std::string_view what) {
  const double real = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) wrong_type(value, what, "a number that a float can hold");
  return real;
}

bool to_flag(nb::handle value, std::string_view what) {
  if (!PyBool_Check(value.ptr())) wrong_type(value, what, "True or False");
  return value.ptr() == Py_True;
}

Slice to_slice(nb::handle value, std::string_view what) {
  if (!PySlice_Check(value.ptr())) wrong_type(value, what, "a slice");
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(value.ptr(), &start, &stop, &step) < 0) {
    PyErr_Clear();
    invalid("{} must be a slice of integers, with a step other than 0", what);
  }
  Slice slice{.step = step};
  if (!value.attr("start").is_none()) slice.start = start;
  if (!value.attr("stop").is_none()) slice.stop = stop;
  return slice;
}

std::string to_path(nb::handle bytes, std::string_view what) {
  if (!PyBytes_Check(bytes.ptr())) wrong_type(bytes, what, "a path");
  std::string path(PyBytes_AsString(bytes.ptr()), PyBytes_Size(bytes.ptr()));
  if (path.empty()) invalid("{} is an empty path", what);
  if (path.find('\0') != std::string::npos) invalid("{} holds a NUL, which no path may", what);
  return path;
}

}  // namespace roost::python
