// Convolutions on cuDNN: choosing an engine, and running it.
#include "device/cuda/conv.hpp"

#include <algorithm>

#include "device/cuda/conv_graph.hpp"
#include "device/cuda/recipes/products.hpp"

namespace roost::cuda {
namespace {

class Convolution final : public Runnable {
 public:
  Convolution(cudnnHandle_t handle, Descriptor plan, const kernel::Epilogue& epilogue,
              std::size_t bytes)
      : handle_(handle), plan_(std::move(plan)) {
    if (epilogue.has_bias) ids_.push_back(bias_at);
    if (epilogue.has_residual) ids_.push_back(residual_at);
    workspace_bytes = bytes;
    description = "cuDNN";
  }

  void run(cudaStream_t stream, const Pointers& pointers) const override {
    std::vector<void*> data(ids_.size());
    std::ranges::transform(ids_, data.begin(), [&](auto id) { return pointers.arguments[id]; });
    const Descriptor pack =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, data)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids_)
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, pointers.workspace)
            .finalize();
    check(pack.status());
    check(cudnnSetStream(handle_, stream));
    check(cudnnBackendExecute(handle_, plan_.raw(), pack.raw()));
  }

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
  std::vector<std::int64_t> ids_{input_at, weights_at, out_at};
};

void start(cudnnHandle_t& handle) {
  if (handle != nullptr) return;
  cudnnHandle_t made = nullptr;
  if (const cudnnStatus_t status = cudnnCreate(&made); status != CUDNN_STATUS_SUCCESS) {
    fail(ErrorKind::unsupported, "cuDNN cannot start: {}", cudnnGetErrorString(status));
  }
  handle = made;
}

/// The quickest first, by cuDNN's estimate.
std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor advice = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                .finalize();
  return advice.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                    advice.count(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

bool is_acceptable(const Descriptor& candidate, const kernel::Conv& conv) {
  const auto engines =
      candidate.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engines.empty()) return false;
  const auto habits = engines[0].get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto notes = engines[0].get<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  // An engine that compiles would do so for every new shape.
  return habits && std::ranges::count(*habits, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         notes && is_faithful(conv, *notes);
}

/// Enough for an engine that changes the layout of every operand, but not for one that unfolds.
std::size_t most_workspace_bytes(const kernel::Conv& conv) {
  std::size_t bytes = std::size_t{32} << 20;
  for (const kernel::Operand* operand : {&conv.x, &conv.w, &conv.out}) {
    bytes += 2 * byte_size(operand->dtype, operand->shape);
  }
  return bytes;
}

}  // namespace

Convs::~Convs() {
  for (cudnnHandle_t handle : {for_plans_, for_runs_}) {
    if (handle != nullptr) cudnnDestroy(handle);
  }
}

SharedRunnable Convs::build(const kernel::Conv& conv, std::span<const std::size_t> alignments) {
  const std::lock_guard lock(mutex_);
  start(for_plans_);
  start(for_runs_);
  const std::vector<Descriptor> operations = operations_of(conv, alignments);
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, for_plans_)
                               .finalize();
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    // A slow engine with an epilogue would lose to a quick one without.
    if (mode == CUDNN_HEUR_MODE_FALLBACK && operations.size() > 1) break;
    for (const Descriptor& candidate : candidates(graph, mode)) {
      if (!is_acceptable(candidate, conv)) continue;
      const Descriptor plan =
          Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
              .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate)
              .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, for_plans_)
              .finalize();
      const auto bytes =
          plan.get<std::int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1);
      if (!bytes || std::cmp_greater(bytes->at(0), most_workspace_bytes(conv))) continue;
      return std::make_shared<Convolution>(for_runs_, plan, conv.epilogue, bytes->at(0));
    }
  }
  return nullptr;
}

}  // namespace roost::cuda
