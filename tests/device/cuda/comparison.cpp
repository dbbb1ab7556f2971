// Runs a product as CUDA source and on the CPU back end, and compares the two.
#include "tests/device/cuda/trials.hpp"

#include <fmt/core.h>

#include <boost/test/unit_test.hpp>
#include <cmath>

#include "core/overloaded.hpp"
#include "device/open_devices.hpp"
#include "tests/device/cuda/emulator.hpp"

namespace roost::test {
namespace {

using Arguments = std::vector<Tensor>;

/// The CPU's products take float32 alone.
void widen_product(kernel::Kernel& kernel) {
  const auto widen = [](auto&... operands) { ((operands.dtype = DType::float32), ...); };
  std::visit(Overloaded{[&](kernel::Matmul& it) { widen(it.a, it.b, it.out); },
                        [&](kernel::Conv& it) { widen(it.x, it.w, it.out); },
                        [&](kernel::Attention& it) {
                          if (it.bias) widen(*it.bias);
                          widen(it.q, it.k, it.v, it.out);
                        },
                        [](auto&) {}},
             kernel.work);
}

Arguments run_on_cpu(Device& cpu, const Trial& trial) {
  kernel::Kernel kernel{trial.kernel.work, std::vector<std::size_t>(trial.arguments.size(), 1)};
  widen_product(kernel);
  Arguments outcome;
  std::vector<void*> pointers;
  for (const Tensor& given : trial.arguments) {
    Tensor& copy = outcome.emplace_back(given.as(DType::float32).clone());
    pointers.push_back(copy.size() == 0 ? nullptr : copy.data());
  }
  const kernel::SharedCompiled compiled = cpu.compiler().compile({&kernel, 1})[0];
  const Device::Scope scope(cpu);
  Buffer packed;
  if (const auto& packing = compiled->packing) {
    packed = cpu.pool().allocate(packing->bytes);
    const std::array both{std::exchange(pointers[1], packed.data()),
                          static_cast<void*>(packed.data())};
    cpu.launch(std::array{kernel::Launch{&packing->packer, both, nullptr}}, nullptr);
  }
  const Buffer workspace = cpu.pool().allocate(compiled->workspace_bytes + 1);
  cpu.launch(std::array{kernel::Launch{&compiled, pointers, workspace.data()}}, nullptr);
  cpu.wait();
  return outcome;
}

Arguments run_emulated(Emulator& emulator, const cuda::Recipe& recipe, const Trial& trial) {
  std::vector<FencedBytes> buffers;
  std::vector<void*> pointers;
  for (const Tensor& given : trial.arguments) {
    buffers.emplace_back(given.bytes(), 16);
    std::copy_n(given.data(), given.bytes(), buffers.back().data());
    pointers.push_back(given.size() == 0 ? nullptr : buffers.back().data());
  }
  emulator.run(recipe, pointers);
  Arguments outcome;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Tensor& given = trial.arguments[i];
    outcome.push_back(Tensor::view(given.dtype(), given.shape(), buffers[i].data()).clone());
  }
  return outcome;
}

}  // namespace

std::string difference(const Tensor& got, const Tensor& wanted) {
  if (got.shape() != wanted.shape()) return "the shape is " + to_string(got.shape());
  const double unit = got.dtype() == DType::bfloat16  ? 0x1p-7
                      : got.dtype() == DType::float16 ? 0x1p-10
                                                      : 2e-6;
  const std::array wide{got.as(DType::float64), wanted.as(DType::float64)};
  const std::span ours = wide[0].values<double>();
  const std::span theirs = wide[1].values<double>();
  double greatest = 0;
  for (const double value : theirs) {
    if (std::isfinite(value)) greatest = std::max(greatest, std::abs(value));
  }
  for (std::size_t i = 0; i < ours.size(); ++i) {
    if (std::isnan(theirs[i]) ? std::isnan(ours[i]) : ours[i] == theirs[i]) continue;
    if (std::abs(ours[i] - theirs[i]) <= unit * greatest) continue;
    return fmt::format("element {} is {}, not {}", i, ours[i], theirs[i]);
  }
  return "";
}

void check_on_emulated_gpu(std::span<const Trial> trials) {
  std::vector<cuda::Recipe> recipes;
  for (const Trial& trial : trials) recipes.push_back(cuda::recipe_for(trial.kernel, small_gpu));
  Emulator emulator(recipes);
  const auto devices = open_devices({"cpu:0"});
  for (std::size_t i = 0; i < trials.size(); ++i) {
    BOOST_TEST_INFO_SCOPE(trials[i].name << " (" << recipes[i].description << ")");
    BOOST_TEST_CHECKPOINT(trials[i].name);
    const Arguments got = run_emulated(emulator, recipes[i], trials[i]);
    const Arguments wanted = run_on_cpu(*devices[0], trials[i]);
    for (std::size_t k = 0; k < got.size(); ++k) BOOST_TEST(difference(got[k], wanted[k]) == "");
  }
}

}  // namespace roost::test
