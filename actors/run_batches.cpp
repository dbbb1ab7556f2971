// Runs several requests as one, or one on several devices, where the compiler's proofs allow.
#include "actors/runs.hpp"
#include "core/fail.hpp"

namespace roost {
namespace {

constexpr std::size_t most_row_counts = 4096;
/// Checking, padding and copying a request costs about as much as copying this much more.
constexpr std::size_t bytes_per_run = 512;

}  // namespace

/// A batch on its way. Its rows are divided evenly among its devices.
struct Runs::Joined : RunBatch {
  /// Runs that turned out to have timed out, or to be wrong.
  std::vector<WaitingRun> left_out;
  Run whole;
  std::int64_t rows = 0;
  std::size_t bytes = 0;
  std::deque<Claim> claims;
  /// Set if its proof could cease to hold before it runs.
  std::optional<std::uint64_t> required_class;
  /// Of each device, and then of each run.
  std::vector<OutputValues> outputs;

  [[nodiscard]] std::int64_t first_row(std::size_t part) const {
    return part == devices.size() ? rows : rows / std::ssize(devices) * std::int64_t(part);
  }
  [[nodiscard]] std::int64_t part_rows(std::size_t part) const {
    return first_row(part + 1) - first_row(part);
  }
  [[nodiscard]] Run slice(std::int64_t first, std::int64_t count) const {
    return {whole.graph, slice_inputs(whole.inputs, first, count), whole.options};
  }

  void join() {
    std::deque<Loan> loans;
    std::deque<Arguments> padded;
    std::vector<const Arguments*> parts;
    parts.reserve(runs.size());
    for (WaitingRun& run : runs) {
      const Arguments& inputs = std::get<Run>(run.ticket->request()).inputs;
      const Failure failure = attempt([&] {
        loans.emplace_back(*run.ticket);
        check_rows_stay_apart(inputs);
        parts.push_back(run.padding.empty() ? &inputs
                                            : &padded.emplace_back(run.padding.fill(inputs)));
        rows += run.load.rows;
      });
      if (failure) left_out.push_back(std::move(run));
    }
    std::erase_if(runs, [](const WaitingRun& run) { return run.ticket == nullptr; });
    if (runs.empty()) return;
    const Run& first = std::get<Run>(runs[0].ticket->request());
    whole = {first.graph, join_inputs(parts), first.options};
  }

  void split() {
    OutputValues all = join_outputs(std::exchange(outputs, {}));
    outputs.reserve(runs.size());
    std::int64_t first = 0;
    for (const WaitingRun& run : runs) {
      outputs.push_back(runs.size() == 1 ? all : slice_outputs(all, first, run.load.rows));
      run.padding.cut(outputs.back());
      first += run.load.rows;
    }
  }
};

Flow Runs::run_together(RunBatch chosen) {
  const Deadline began = Deadline::clock::now();
  Joined batch{std::move(chosen)};
  for (const std::size_t device : batch.devices) batch.claims.emplace_back(*this, device);
  const auto requeue = [this](std::vector<WaitingRun>& runs, bool alone) {
    for (WaitingRun& run : runs) {
      if (alone) run.classes = nullptr;
      queue_.push(std::move(run));
    }
  };

  for (const WaitingRun& run : batch.runs) batch.bytes += run.load.bytes + bytes_per_run;
  const auto joined = executor_.copy(batch.bytes, [&batch] { batch.join(); });
  Failure failure = co_await joined;
  requeue(batch.left_out, true);
  bool is_proven = false;
  if (!failure && !batch.runs.empty()) {
    const auto proven = prove(batch);
    is_proven = co_await proven;
  }
  if (is_proven) {
    const auto computed = compute(batch);
    failure = co_await computed;
  }

  if (is_proven && !failure) {
    double seconds = 0;
    for (const Claim& claim : batch.claims) seconds += claim.compute_seconds();
    count(batch.runs, began, seconds);
    for (std::size_t i = 0; i < batch.runs.size(); ++i) {
      finish(batch.runs[i], Outputs{std::move(batch.outputs[i])});
    }
  } else {
    if (failure && failure->kind() == ErrorKind::exhausted && batch.runs.size() > 1) {
      queue_.shrink(batch.runs[0].version(), batch.rows);
    }
    // Nobody fails for another's sake. Without a failure, the queue now knows who goes with whom.
    requeue(batch.runs, failure.has_value());
  }
  batch.claims.clear();
  pump();
}

Later<bool> Runs::prove(Joined& batch) {
  // The rows of each run, then all of them, then those of each device.
  std::vector<std::pair<std::int64_t, std::int64_t>> spans;
  std::int64_t next = 0;
  for (const WaitingRun& run : batch.runs) {
    spans.emplace_back(std::exchange(next, next + run.load.rows), run.load.rows);
  }
  spans.emplace_back(0, batch.rows);
  for (std::size_t part = 0; part < batch.devices.size(); ++part) {
    spans.emplace_back(batch.first_row(part), batch.part_rows(part));
  }

  const std::shared_ptr<BatchClasses> classes = batch.runs[0].classes;
  if (classes->size() >= most_row_counts) classes->clear();
  // A verdict is not shared if it rests on a size that may change, or on one request's values.
  BatchClasses passing;
  std::optional<std::uint64_t> wanted;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const auto [first, rows] = spans[i];
    if (!classes->contains(rows) && !passing.contains(rows)) {
      const auto found = find_class(batch, first, rows);
      const std::optional<graph::Batchability> proof = co_await found;
      (proof && !proof->is_fleeting ? *classes : passing)
          .emplace(rows, proof ? proof->batch_class : std::nullopt);
    }
    const std::optional<std::uint64_t> own = (passing.contains(rows) ? passing : *classes).at(rows);
    if (i == 0) wanted = own;
    if (own && own == wanted) continue;
    if (i > batch.runs.size()) {
      batch.devices.resize(1);
      while (batch.claims.size() > 1) batch.claims.pop_back();
      break;
    }
    if (i == batch.runs.size() || !passing.empty()) {
      for (WaitingRun& run : batch.runs) run.classes = nullptr;
    }
    co_return false;
  }
  if (!passing.empty()) batch.required_class = wanted;
  co_return true;
}

Later<std::optional<graph::Batchability>> Runs::find_class(Joined& batch, std::int64_t first,
                                                           std::int64_t rows) {
  Run part;
  const auto sliced = executor_.copy(batch.bytes, [&] { part = batch.slice(first, rows); });
  const Failure failure = co_await sliced;
  std::optional<graph::Batchability> found;
  if (failure) co_return found;
  const auto proven = executor_.execute({.run = &part,
                                         .bindings = &batch.runs[0].bindings,
                                         .mode = graph::Execution::Mode::prove,
                                         .occupant = &batch.claims[0]},
                                        [&found](graph::Execution& execution) {
                                          found = execution.batchability();
                                          return std::vector<Chore>();
                                        });
  co_await proven;
  co_return found;
}

Later<Failure> Runs::compute(Joined& batch) {
  batch.outputs.resize(batch.devices.size());
  std::vector<Later<Failure>> parts;
  parts.reserve(batch.devices.size());
  for (std::size_t part = 0; part < batch.devices.size(); ++part) {
    parts.push_back(compute_part(batch, part));
  }
  const auto computed = all_of(std::move(parts));
  const Failure failure = co_await computed;
  if (failure) co_return failure;
  for (Claim& claim : batch.claims) claim.move_to(std::nullopt);
  std::size_t bytes = batch.runs.size() * bytes_per_run;
  for (const OutputValues& outputs : batch.outputs) bytes += output_bytes(outputs);
  const auto split = executor_.copy(bytes, [&batch] { batch.split(); });
  co_return co_await split;
}

Later<Failure> Runs::compute_part(Joined& batch, std::size_t part) {
  Order order = order_for(batch.runs[0], batch.devices[part]);
  order.run = &batch.whole;
  order.lender = nullptr;
  order.occupant = &batch.claims[part];
  order.required_class = batch.required_class;
  order.is_abandoned = [&batch] {
    return std::ranges::all_of(batch.runs,
                               [](const WaitingRun& run) { return run.ticket->is_over(); });
  };
  Run own;
  if (batch.devices.size() > 1) {
    const auto sliced = executor_.copy(
        batch.bytes, [&] { own = batch.slice(batch.first_row(part), batch.part_rows(part)); });
    const Failure failure = co_await sliced;
    if (failure) co_return failure;
    order.run = &own;
  }
  const auto executed = executor_.execute(std::move(order), [&](graph::Execution& execution) {
    batch.outputs[part] = execution.take_outputs();
    check_output_rows(batch.outputs[part], batch.part_rows(part));
    return std::vector<Chore>();
  });
  co_return co_await executed;
}

}  // namespace roost
