// Takes arrays from DLPack capsules, and offers host and GPU memory through them.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/fail.hpp"
#include "device/gpu_memory.hpp"
#include "python/binding.hpp"
#include "python/gil.hpp"

namespace roost::python {
namespace {

using Imported = nb::ndarray<nb::ro>;

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::boolean    ? Code::Bool
                    : dtype <= DType::int64    ? Code::Int
                    : dtype <= DType::uint64   ? Code::UInt
                    : dtype == DType::bfloat16 ? Code::Bfloat
                                               : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(nb::dlpack::dtype given) {
  for (int i = 0; i < static_cast<int>(DType::string); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == given) return static_cast<DType>(i);
  }
  throw nb::value_error(
      fmt::format("the elements (DLPack type {}, {} bits) must be bool, integers, "
                  "float16, bfloat16, float32 or float64",
                  given.code, given.bits * given.lanes)
          .c_str());
}

bool is_row_major(const Imported& array) {
  std::int64_t stride = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return array.size() == 0;
    stride *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

nb::object import_array(const Imported& array) {
  const DType dtype = from_dlpack(array.dtype());
  Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  byte_size(dtype, shape);
  void* data = const_cast<void*>(array.data());
  nb::object owner = own(array);

  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return to_array(dtype, shape, {array.stride_ptr(), array.ndim()}, data, std::move(owner));
    case nb::device::cuda::value: {
      if (!is_row_major(array)) {
        throw nb::value_error("a CUDA array must be C-contiguous; make a contiguous copy of it");
      }
      GpuTensor tensor{dtype, std::move(shape), array.device_id(), {std::shared_ptr<void>(), data}};
      // The producer has ordered its work before the legacy default stream.
      without_gil([&] { wait_for_gpu(tensor.gpu); });
      return nb::cast(GpuArray{std::move(tensor), std::move(owner)});
    }
    default:
      fail(ErrorKind::unsupported, "an array is on a device of DLPack type {}, not a CPU or CUDA",
           array.device_type());
  }
}

nb::object offer(nb::handle owner, DType dtype, const Shape& shape, void* data, int device_type,
                 int device_id) {
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  return nb::cast(nb::ndarray<nb::array_api>(data, extents.size(), extents.data(), owner, nullptr,
                                             to_dlpack(dtype), device_type, device_id),
                  nb::rv_policy::reference);
}

nb::object export_array(nb::handle array) {
  if (nb::isinstance<GpuArray>(array)) {
    const GpuTensor& on_gpu = nb::cast<const GpuArray&>(array).tensor;
    return offer(array, on_gpu.dtype, on_gpu.shape, on_gpu.data.get(), nb::device::cuda::value,
                 on_gpu.gpu);
  }
  Tensor view = view_array(array);
  return offer(array, view.dtype(), view.shape(), view.data(), nb::device::cpu::value, 0);
}

/// For an array that a consumer may have begun to change.
template <class Copy>
auto copy_when_idle(const GpuArray& array, Copy copy) {
  return without_gil([&] {
    wait_for_gpu(array.tensor.gpu);
    return copy(array.tensor);
  });
}

}  // namespace

void bind_dlpack(nb::module_& scope) {
  nb::class_<GpuArray>(scope, "GpuArray")
      .def_prop_ro("dtype", [](const GpuArray& self) { return to_string(self.tensor.dtype); })
      .def_prop_ro("shape", [](const GpuArray& self) { return self.tensor.shape; })
      .def("copy",
           [](const GpuArray& self) {
             return GpuArray{
                 copy_when_idle(self, [](const GpuTensor& all) { return clone(all, all.gpu); })};
           })
      .def("to_host", [](const GpuArray& self) { return to_array(copy_when_idle(self, to_host)); });
  scope.def("import_array", import_array, nb::arg().noconvert());
  define(scope, "export_array", export_array);
}

}  // namespace roost::python
