// The source that tells a thread where in a loop it is.
//
// It defines `lane`, `part` and `row`; `iN`, the index along leading axis N; `iN[k]`, that of slot
// `k` along a reduced axis; and `live[k]`, which is false for a slot past the end of the row. In a
// vector, `j` is added to them.
#pragma once

#include <map>

#include "device/cuda/recipes/loop_schedule.hpp"

namespace roost::cuda {

class Indices {
 public:
  Indices(const Schedule& schedule, StepWriter& writer)
      : s_(schedule), writer_(writer), type_(schedule.is_wide ? "int64" : "int32") {}

  /// Statements that open the function.
  std::string of_row();
  /// Statements that fill the slots. Unless the row is held they open a loop, which `end` closes.
  std::string begin_slots();
  [[nodiscard]] std::string_view end_slots() const { return s_.is_held ? "" : "}\n"; }

  enum class At : std::uint8_t {
    element,
    vector,     ///< Its first element.
    crosswise,  ///< The element of a tile that a thread loads before `transpose`.
  };
  /// An expression for the indices times `strides`; of `type`, unless that is empty.
  std::string offset(const kernel::Strides& strides, At at, std::string_view type = {});

 private:
  std::string take(std::int64_t extent, bool is_fixed = false);
  std::string unravel(std::size_t begin, std::size_t end);
  std::string tile_slots();

  const Schedule& s_;
  StepWriter& writer_;
  std::string_view type_;
  /// Tensors of one layout share their parameters, so that the compiler shares the arithmetic.
  std::map<std::pair<kernel::Strides, std::string_view>, std::vector<std::string>> factors_;
};

}  // namespace roost::cuda
