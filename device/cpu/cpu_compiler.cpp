// Hands each kind of kernel to its compiler.
#include "device/cpu/cpu_compiler.hpp"

#include "device/cpu/compile.hpp"
#include "device/cpu/products.hpp"

namespace roost::cpu {
namespace {

struct Dispatch {
  unsigned threads;

  SharedCompiled operator()(const kernel::Matmul& work) const {
    return compile_matmul(work, threads);
  }
  SharedCompiled operator()(const kernel::Conv& work) const { return compile_conv(work, threads); }
  SharedCompiled operator()(const kernel::Attention& work) const {
    return compile_attention(work, threads);
  }
  SharedCompiled operator()(const auto& work) const { return compile(work, threads); }
};

class CpuCompiler final : public kernel::Compiler {
 public:
  explicit CpuCompiler(unsigned threads) : threads_(threads) {
    abilities_.least_rolled_bytes = 4 << 20;
    abilities_.most_rolled_products = 160;
  }

  [[nodiscard]] const kernel::Abilities& abilities() const override { return abilities_; }

  std::vector<SharedCompiled> compile(std::span<const kernel::Kernel> kernels) override {
    std::vector<SharedCompiled> compiled;
    compiled.reserve(kernels.size());
    for (const kernel::Kernel& kernel : kernels) {
      compiled.push_back(std::visit(Dispatch{threads_}, kernel.work));
    }
    return compiled;
  }

 private:
  unsigned threads_;
  kernel::Abilities abilities_ = product_abilities();
};

}  // namespace

std::unique_ptr<kernel::Compiler> make_compiler(unsigned threads) {
  return std::make_unique<CpuCompiler>(threads);
}

}  // namespace roost::cpu
