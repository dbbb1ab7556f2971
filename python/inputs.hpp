// The arrays of one request: copied, or lent to the node and kept alive for as long as it reads.
#pragma once

#include <memory>
#include <variant>

#include "python/binding.hpp"

namespace roost::python {

/// Python objects, and a token that the tensors over their memory share. A node's thread drops
/// only the token, so it never needs the GIL.
struct Loan {
  std::shared_ptr<void> token;
  std::vector<nb::object> owners;
};

class Inputs {
 public:
  enum class Mode : std::uint8_t {
    lend,  ///< The caller waits for the reply.
    copy,  ///< The caller goes on, and may change its arrays.
  };

  explicit Inputs(Mode mode) : mode_(mode) {}
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;
  /// What the node still holds stays alive until a later `end_returned_loans`.
  ~Inputs();

  /// Of an array that `borrowable` accepts.
  Tensor tensor(nb::handle array);

  /// Of such an array, or of a `GpuArray`.
  std::variant<Tensor, GpuTensor> host_or_gpu(nb::handle array);

  /// Of a tuple of indices, values and shape.
  Sparse sparse(nb::handle triple);

  /// The request has succeeded, so nothing reads the arrays any more.
  void end_loan() { loan_ = {}; }

 private:
  std::shared_ptr<void> lend(nb::handle owner, void* data);

  Mode mode_;
  /// So much costs next to nothing to copy, and is then safe even if the call is given up.
  std::size_t spare_copy_bytes_ = std::size_t{32} << 10;
  Loan loan_;
};

/// Releases the arrays of calls that were given up, where the node has let go of them since.
void end_returned_loans();

}  // namespace roost::python
