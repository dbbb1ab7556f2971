// How kernels are made ready for one device, and launched there.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/kernel.hpp"

namespace roost::kernel {

/// What a back end's libraries can do. The graph compiler expresses the rest with loops.
struct Abilities {
  std::vector<DType> matmul;  ///< Types of the operands; float32 is always one.
  std::vector<DType> conv;
  std::vector<DType> attention;
  std::int64_t attention_width = 0;  ///< The greatest `d` and `e`.
  /// Those that an `Epilogue` may have, with the results of the same maths in a `Loop`.
  std::vector<Activation> matmul_activations;
  std::vector<Activation> conv_activations;
  /// Windows are quicker in a `Chain` from this size of result on, and convolutions only up to so
  /// many products for each element.
  std::size_t least_rolled_bytes = 0;
  std::int64_t most_rolled_products = 0;
};

/// A kernel that is ready for its device. It holds none of the device's pool, and may be destroyed
/// on any thread while the device lives, even if launches of it are still queued.
class Compiled {
 public:
  /// The form in which a `Matmul` or `Conv` wants its second argument.
  struct Packing {
    /// Equal for two kernels only if they pack equal operands to equal bytes.
    std::string layout;
    std::size_t bytes = 0;
    /// Arguments: the operand, its packed form. It needs no workspace.
    std::shared_ptr<const Compiled> packer;
    /// Set if packing loses nothing. On the host, it writes the operand back with its strides.
    std::function<void(const std::byte* packed, std::byte* operand)> unpack;
  };

  virtual ~Compiled() = default;

  std::size_t workspace_bytes = 0;
  std::optional<Packing> packing;
  /// For `explain`: the library's routine, or the shape of a generated kernel.
  std::string description;
  /// Likewise, what a `Chain` holds of each stage.
  std::vector<std::array<std::int64_t, 4>> rings;
};

using SharedCompiled = std::shared_ptr<const Compiled>;

/// Any threads may use it at once, outside a `Device::Scope`, and they never hold up the device.
class Compiler {
 public:
  virtual ~Compiler() = default;

  [[nodiscard]] virtual const Abilities& abilities() const = 0;
  /// All of a stage at once, so that slow ones can be built side by side.
  virtual std::vector<SharedCompiled> compile(std::span<const Kernel> kernels) = 0;
};

struct Launch {
  const SharedCompiled* kernel;
  std::span<void* const> arguments;
  void* workspace;  ///< Aligned to 256 bytes.
};

/// What a device remembers of a sequence of launches that repeats, such as a CUDA graph. It goes
/// with the same kernels each time, and may be destroyed like a `Compiled`.
class Replay {
 public:
  virtual ~Replay() = default;
};

}  // namespace roost::kernel
