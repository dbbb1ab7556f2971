// Turns recipes into loaded kernels, through the caches.
#include "device/cuda/generator.hpp"

#include "core/fail.hpp"

namespace roost::cuda {
namespace {

struct Function {
  explicit Function(CUcontext owner) : context(owner) {}
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() {
    const ContextScope scope(context);
    if (module != nullptr) cuModuleUnload(module);
  }

  CUresult load(const std::string& binary) {
    const CUresult status = cuModuleLoadData(&module, binary.c_str());
    if (status == CUDA_SUCCESS) return cuModuleGetFunction(&entry, module, Step::function_name);
    module = nullptr;
    return status;
  }

  CUcontext context;
  CUmodule module = nullptr;
  CUfunction entry = nullptr;
};

class Generated final : public Runnable {
 public:
  void add(Step step, std::shared_ptr<const Function> function) {
    std::string().swap(step.source);
    steps_.emplace_back(std::move(step), std::move(function));
  }

  void run(cudaStream_t stream, const Pointers& pointers) const override {
    Step::Parameters parameters;
    for (const auto& [step, function] : steps_) {
      step.bind(pointers, parameters);
      check(cuLaunchKernel(function->entry, step.blocks_x, step.blocks_y, 1, step.threads, 1, 1, 0,
                           stream, parameters.starts.data(), nullptr));
    }
  }

 private:
  std::vector<std::pair<Step, std::shared_ptr<const Function>>> steps_;
};

}  // namespace

Generator::Generator(CUcontext context, Gpu gpu)
    : context_(context), gpu_(gpu), nvrtc_(gpu.architecture) {}

MemoryCache::Value Generator::load(const std::string& source) {
  const std::string key = nvrtc_.identity() + source;
  std::optional<std::string> binary = on_disk_.find(key);
  if (!binary) on_disk_.store(key, binary.emplace(nvrtc_.compile(source)));
  auto function = std::make_shared<Function>(context_);
  const CUresult status = function->load(*binary);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(ErrorKind::exhausted, "the GPU has no room for a kernel's code");
  }
  check(status);
  return function;
}

SharedRunnable Generator::build(const kernel::Kernel& kernel) {
  Recipe recipe = recipe_for(kernel, gpu_);
  auto generated = std::make_shared<Generated>();
  generated->workspace_bytes = recipe.workspace_bytes;
  generated->description = std::move(recipe.description);
  generated->rings = std::move(recipe.rings);
  for (Step& step : recipe.steps) {
    const auto function = loaded_.get(step.source, [&] { return load(step.source); });
    generated->add(std::move(step), std::static_pointer_cast<const Function>(function));
  }
  return generated;
}

}  // namespace roost::cuda
