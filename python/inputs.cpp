// Copies and lends the arrays of requests.
#include "python/inputs.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "device/gpu_memory.hpp"
#include "python/gil.hpp"

namespace roost::python {
namespace {

// Guarded by the GIL. Never destroyed, since the interpreter is gone by then.
std::vector<Loan>& overdue = *new std::vector<Loan>;

bool is_held(const Loan& loan) {
  const bool held = loan.token.use_count() > 1;
  std::atomic_thread_fence(std::memory_order_acquire);
  return held;
}

}  // namespace

Inputs::~Inputs() {
  if (is_held(loan_)) overdue.push_back(std::move(loan_));
}

Tensor Inputs::tensor(nb::handle array) {
  Tensor view = view_array(array);
  if (view.bytes() <= spare_copy_bytes_) {
    spare_copy_bytes_ -= view.bytes();
    return view.clone();
  }
  if (mode_ == Mode::copy) return without_gil([&] { return view.clone(); });
  return {view.dtype(), view.shape(), lend(array, view.data())};
}

std::variant<Tensor, GpuTensor> Inputs::host_or_gpu(nb::handle array) {
  if (!nb::isinstance<GpuArray>(array)) return tensor(array);
  GpuTensor given = nb::cast<const GpuArray&>(array).tensor;
  if (mode_ == Mode::copy) return without_gil([&] { return clone(given, given.gpu); });
  given.data = lend(array, given.data.get());
  return given;
}

Sparse Inputs::sparse(nb::handle triple) {
  const auto parts = nb::cast<nb::tuple>(triple);
  return {tensor(parts[0]), tensor(parts[1]),
          to_each(parts[2], "each axis of a sparse tensor", to_integer)};
}

std::shared_ptr<void> Inputs::lend(nb::handle owner, void* data) {
  if (!loan_.token) loan_.token = std::make_shared<char>();
  loan_.owners.push_back(nb::borrow(owner));
  return {loan_.token, data};
}

void end_returned_loans() {
  if (overdue.empty()) return;
  // Freeing an array can run anything, so the list is put in order first.
  const auto first = std::partition(overdue.begin(), overdue.end(), is_held);
  std::vector<Loan> returned;
  std::move(first, overdue.end(), std::back_inserter(returned));
  overdue.erase(first, overdue.end());
}

}  // namespace roost::python
