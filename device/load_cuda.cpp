// Loads the CUDA module from beside the library.
#include "device/load_cuda.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "core/fail.hpp"

namespace roost {
namespace {

// Resolved when the library loads, since its path may be relative to the working directory.
const std::filesystem::path module_path = [] {
  Dl_info library{};
  dladdr(&module_path, &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).replace_filename("libroost_cuda.so");
}();

CudaModule& load() {
  if (!has_gpu_driver()) fail(ErrorKind::unavailable, "this machine has no NVIDIA driver");
  void* module = dlopen(module_path.c_str(), RTLD_NOW);
  void* entry = module == nullptr ? nullptr : dlsym(module, "roost_cuda_module");
  if (entry == nullptr) fail(ErrorKind::unavailable, "cannot load the CUDA module: {}", dlerror());
  return *reinterpret_cast<decltype(&roost_cuda_module)>(entry)();
}

}  // namespace

bool has_gpu_driver() {
  return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

CudaModule& cuda_module() {
  // It is never unloaded: replies in its memory may outlive their node.
  static CudaModule& module = load();
  return module;
}

}  // namespace roost
