// Runs a kernel on host memory, without a device.
#include "device/cpu/evaluate.hpp"

#include <stdexcept>

#include "device/cpu/compile.hpp"
#include "device/portable.hpp"

namespace roost::cpu {

std::optional<kernel::Fault> evaluate(const kernel::Kernel& kernel, Arguments arguments) {
  const SharedCompiled compiled = std::visit(
      [](const auto& work) -> SharedCompiled {
        if constexpr (requires { compile(work, 1); }) {
          return compile(work, 1);
        } else {
          throw std::logic_error("a product needs a device");
        }
      },
      kernel.work);
  struct alignas(256) Page {};
  std::vector<Page> workspace(ceil_div(compiled->workspace_bytes, sizeof(Page)));
  Workers caller(1);
  Faults faults;
  static_cast<const Compiled&>(*compiled).run(caller, arguments, workspace.data(), faults);
  return faults.take();
}

}  // namespace roost::cpu
