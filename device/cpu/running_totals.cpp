// Running sums and products.
#include <algorithm>

#include "device/cpu/compile.hpp"
#include "device/cpu/stored_types.hpp"
#include "device/portable.hpp"

namespace roost::cpu {
namespace {

template <class F, class T>
class CompiledScan final : public Compiled {
 public:
  explicit CompiledScan(const kernel::Scan& scan) : scan_(scan) { description = "scan"; }

  void run(Workers& workers, Arguments arguments, void*, Faults&) const override {
    const std::int64_t strips = ceil_div(scan_.inner, strip);
    const std::size_t count = scan_.outer * strips;
    const auto elements = static_cast<double>(scan_.outer * scan_.length * scan_.inner);
    workers.run(count, workers.step_for(count, elements), [&](auto begin, auto end, auto) {
      for (std::size_t i = begin; i < end; ++i) {
        const std::int64_t x = i % strips * strip;
        const std::int64_t first = i / strips * scan_.length * scan_.inner + x;
        const T* in = static_cast<const T*>(arguments[0]) + first;
        T* out = static_cast<T*>(arguments[1]) + first;
        if (scan_.inner == 1) {
          scan_line(in, out);
        } else {
          scan_strip(in, out, std::min(strip, scan_.inner - x));
        }
      }
    });
  }

 private:
  /// A float32 sum would stop growing once it is far larger than its terms.
  using Total = std::conditional_t<std::is_same_v<T, float> && F::op == kernel::Op::add, double, T>;
  static constexpr std::int64_t strip = 256;

  void scan_line(const T* in, T* out) const {
    auto total = F::template identity<Total>();
    for (std::int64_t i = 0; i < scan_.length; ++i) {
      total = F::apply(total, Total{in[i]});
      out[i] = static_cast<T>(total);
    }
  }

  void scan_strip(const T* in, T* out, std::int64_t width) const {
    std::array<Total, strip> totals;
    std::fill_n(totals.begin(), width, F::template identity<Total>());
    for (std::int64_t i = 0; i < scan_.length; ++i) {
      const std::int64_t first = i * scan_.inner;
#pragma omp simd
      for (std::int64_t x = 0; x < width; ++x) {
        totals[x] = F::apply(totals[x], static_cast<Total>(in[first + x]));
        out[first + x] = static_cast<T>(totals[x]);
      }
    }
  }

  kernel::Scan scan_;
};

}  // namespace

SharedCompiled compile(const kernel::Scan& scan, unsigned) {
  return visit_computed(scan.dtype, [&]<class T>(T) -> SharedCompiled {
    using kernel::Op;
    if (scan.op == Op::add) return std::make_shared<CompiledScan<Fold<Op::add>, T>>(scan);
    return std::make_shared<CompiledScan<Fold<Op::mul>, T>>(scan);
  });
}

}  // namespace roost::cpu
