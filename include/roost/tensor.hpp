// A dense, row-major array in host memory: the value that requests and replies carry.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "roost/dtype.hpp"

namespace roost {

using Shape = std::vector<std::int64_t>;

/// "[2, 3]".
std::string to_string(const Shape& shape);

/// The size of such a tensor. Throws `invalid` if the shape is negative, overflows or is too deep.
std::size_t byte_size(DType dtype, const Shape& shape);

/// Copies of a tensor share its elements. A node copies what it stores, and the tensors in a reply
/// belong to the caller alone.
class Tensor {
 public:
  /// An empty list: float32, shape [0].
  Tensor() = default;

  /// Uninitialised elements. Throws `exhausted` if the host cannot hold them.
  Tensor(DType dtype, Shape shape);

  /// Elements that `data` keeps alive. They must be aligned for their type.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data);

  /// A list, as in `table.remove({4, 9})`.
  Tensor(std::initializer_list<std::int64_t> values) : Tensor(std::vector(values)) {}

  template <class T>
  Tensor(std::vector<T> values)  // NOLINT(google-explicit-constructor): a vector is a tensor
      : dtype_(dtype_of<T>()),
        shape_{static_cast<std::int64_t>(values.size())},
        bytes_(values.size() * sizeof(T)) {
    auto owner = std::make_shared<std::vector<T>>(std::move(values));
    data_ = {owner, owner->data()};
  }

  template <class T>
  Tensor(std::vector<T> values, Shape shape)
      : Tensor(Tensor(std::move(values)).reshape(std::move(shape))) {}

  /// Borrows `data` without copying. It must stay unchanged until the request is answered.
  static Tensor view(DType dtype, Shape shape, const void* data);

  template <class T>
  static Tensor view(const T* data, Shape shape) {
    return view(dtype_of<T>(), std::move(shape), data);
  }

  [[nodiscard]] bool is_view() const { return data_ != nullptr && data_.use_count() == 0; }
  /// What keeps the elements alive.
  [[nodiscard]] const std::shared_ptr<void>& owner() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::size_t size() const { return bytes_ / size_of(dtype_); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] const std::byte* data() const { return static_cast<std::byte*>(data_.get()); }
  [[nodiscard]] std::byte* data() { return static_cast<std::byte*>(data_.get()); }

  /// The elements. Throws `invalid` if they are not of type `T`.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    expect(dtype_of<T>());
    return {static_cast<const T*>(data_.get()), bytes_ / sizeof(T)};
  }

  template <class T>
  [[nodiscard]] std::span<T> values() {
    expect(dtype_of<T>());
    return {static_cast<T*>(data_.get()), bytes_ / sizeof(T)};
  }

  /// The same elements under another shape.
  [[nodiscard]] Tensor reshape(Shape shape) const;

  /// The values as another type; this tensor itself if it has that type. Floats are rounded, and a
  /// value that the type cannot hold is `invalid`.
  [[nodiscard]] Tensor as(DType dtype) const;

  /// A copy that shares nothing.
  [[nodiscard]] Tensor clone() const;

 private:
  void expect(DType dtype) const;

  DType dtype_ = DType::float32;
  Shape shape_{0};
  std::size_t bytes_ = 0;
  std::shared_ptr<void> data_;
};

}  // namespace roost
