// Writes or combines rows at given places.
#include <algorithm>

#include "device/cpu/compile.hpp"
#include "device/cpu/stored_types.hpp"

namespace roost::cpu {
namespace {

struct Replace {
  template <class T>
  static T apply(T, T update) {
    return update;
  }
};

/// Applies, in their order, the updates of the rows from `begin` to `end`.
template <class F, class T>
void scatter_rows(const kernel::Scatter& scatter, Arguments arguments, std::int64_t begin,
                  std::int64_t end) {
  const auto* places = static_cast<const std::int64_t*>(arguments[0]);
  const std::int64_t width = scatter.width;
  for (std::int64_t i = 0; i < scatter.count; ++i) {
    if (places[i] < begin || places[i] >= end) continue;
    const T* update = static_cast<const T*>(arguments[1]) + i * width;
    T* row = static_cast<T*>(arguments[2]) + places[i] * width;
    if (width == 1) {
      *row = F::apply(*row, *update);
      continue;
    }
#pragma omp simd
    for (std::int64_t x = 0; x < width; ++x) row[x] = F::apply(row[x], update[x]);
  }
}

using ScatterRows = decltype(&scatter_rows<Replace, float>);

ScatterRows find_rows(const kernel::Scatter& scatter) {
  if (scatter.op) {
    return visit_fold(*scatter.op, [&]<class F>(F) {
      return visit_computed(scatter.dtype, []<class T>(T) { return &scatter_rows<F, T>; });
    });
  }
  switch (size_of(scatter.dtype)) {
    case 1: return scatter_rows<Replace, std::uint8_t>;
    case 2: return scatter_rows<Replace, std::uint16_t>;
    case 4: return scatter_rows<Replace, std::uint32_t>;
    default: return scatter_rows<Replace, std::uint64_t>;
  }
}

class CompiledScatter final : public Compiled {
 public:
  explicit CompiledScatter(const kernel::Scatter& scatter)
      : scatter_(scatter), rows_(find_rows(scatter)) {
    description = "scatter";
  }

  void run(Workers& workers, Arguments arguments, void*, Faults&) const override {
    // Each thread owns some rows and reads every place, which pays only if rows are wide.
    const bool shares =
        scatter_.width >= 32 &&
        static_cast<double>(scatter_.count * scatter_.width) > 8 * Workers::least_cycles;
    const std::size_t step = shares ? (scatter_.rows - 1) / workers.size() + 1 : scatter_.rows;
    workers.run(scatter_.rows, step,
                [&](auto begin, auto end, auto) { rows_(scatter_, arguments, begin, end); });
  }

 private:
  kernel::Scatter scatter_;
  ScatterRows rows_;
};

}  // namespace

SharedCompiled compile(const kernel::Scatter& scatter, unsigned) {
  return std::make_shared<CompiledScatter>(scatter);
}

}  // namespace roost::cpu
