// Passes memory between NumPy arrays and tensors without copying it.
#include <array>

#include "python/binding.hpp"

// NumPy's own interface, because DLPack and the buffer protocol cost more than a small request.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace roost::python {
namespace {

// NumPy's number for each `DType`, in order. It gives out that of bfloat16 at run time.
using TypeNumbers = std::array<int, static_cast<std::size_t>(DType::string)>;
TypeNumbers type_numbers;

PyArrayObject* as_array(nb::handle value) {
  return reinterpret_cast<PyArrayObject*>(value.ptr());
}

std::optional<DType> borrowable_dtype(nb::handle value) {
  if (!PyArray_CheckExact(value.ptr()) || !PyArray_ISCARRAY_RO(as_array(value))) return {};
  int number = PyArray_TYPE(as_array(value));
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  for (std::size_t i = 0; i < type_numbers.size(); ++i) {
    if (type_numbers[i] == number) return static_cast<DType>(i);
  }
  return {};
}

bool borrowable(nb::handle value) {
  return borrowable_dtype(value).has_value();
}

// Without `data`, NumPy allocates the elements. Without `strides`, they are in row-major order.
nb::object new_array(int type_number, const Shape& shape, const npy_intp* strides, void* data) {
  PyObject* array =
      PyArray_New(&PyArray_Type, static_cast<int>(shape.size()), shape.data(), type_number, strides,
                  data, 0, data == nullptr ? 0 : NPY_ARRAY_WRITEABLE, nullptr);
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

int number_of(DType dtype) {
  return type_numbers.at(static_cast<std::size_t>(dtype));
}

nb::object with_owner(nb::object array, nb::object owner) {
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace

Tensor view_array(nb::handle array) {
  const auto dtype = borrowable_dtype(array);
  if (!dtype) throw nb::type_error("not an array that can be borrowed");
  const npy_intp* extents = PyArray_DIMS(as_array(array));
  return Tensor::view(*dtype, Shape(extents, extents + PyArray_NDIM(as_array(array))),
                      PyArray_DATA(as_array(array)));
}

nb::object to_array(Tensor tensor) {
  nb::object array = new_array(number_of(tensor.dtype()), tensor.shape(), nullptr, tensor.data());
  if (tensor.data() == nullptr) return array;
  return with_owner(std::move(array), own(std::move(tensor)));
}

nb::object to_array(DType dtype, const Shape& shape, std::span<const std::int64_t> strides,
                    void* data, nb::object owner) {
  if (byte_size(dtype, shape) == 0) return new_array(number_of(dtype), shape, nullptr, nullptr);
  if (data == nullptr) throw nb::value_error("the array has no data");
  std::vector<npy_intp> in_bytes(strides.begin(), strides.end());
  for (npy_intp& stride : in_bytes) stride *= static_cast<npy_intp>(size_of(dtype));
  return with_owner(new_array(number_of(dtype), shape, in_bytes.data(), data), std::move(owner));
}

nb::object to_array(const Strings& strings) {
  nb::object array = new_array(NPY_OBJECT, {std::ssize(strings)}, nullptr, nullptr);
  auto* slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : strings) {
    *slot++ = nb::str(text.data(), text.size()).release().ptr();
  }
  return array;
}

void bind_arrays(nb::module_& scope) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  const nb::object make_dtype = nb::module_::import_("numpy").attr("dtype");
  nb::module_::import_("ml_dtypes");  // Teaches NumPy the name "bfloat16".
  for (std::size_t i = 0; i < type_numbers.size(); ++i) {
    const std::string name(to_string(static_cast<DType>(i)));
    type_numbers[i] = nb::cast<int>(make_dtype(name.c_str()).attr("num"));
  }
  define(scope, "borrowable", borrowable);
}

}  // namespace roost::python
