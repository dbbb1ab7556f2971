// Takes the tasks of a graph's execution to the devices, and to the threads that compile.
#include "actors/executor.hpp"

#include <absl/hash/hash.h>

#include "actors/joining.hpp"
#include "core/fail.hpp"

namespace roost {
namespace {

using namespace std::chrono_literals;
using Mode = graph::Execution::Mode;

/// Work without a device that is briefer than this is not compiling, and does not wait for that.
constexpr auto least_compile = 100ms;
/// A run that has kept a device this long lets a waiting one go before its next task.
constexpr auto longest_turn = 10ms;
constexpr std::size_t bytes_per_ns = 4;
constexpr std::size_t few_bytes = std::size_t{1} << 17;

bool compiles(const graph::Task& task) {
  return !task.device && task.estimate >= least_compile;
}

/// Equal for runs that probably need the same plan.
std::uint64_t plan_key(const Order& order) {
  const auto* spec = std::get_if<GraphSpec>(&order.run->graph);
  std::uint64_t key = absl::HashOf(order.mode, spec != nullptr ? spec->nodes.size() : 0);
  for (const auto& [name, record] : *order.bindings) key = absl::HashOf(key, name);
  for (const Argument& input : order.run->inputs) {
    if (const Shape* shape = host_shape(input)) key = absl::HashOf(key, *shape);
  }
  return key;
}

graph::Watch watch_for(const Order& order) {
  Ticket* lender = order.lender;
  return {[lender] { return lender == nullptr || lender->borrow(); },
          [lender] { lender != nullptr ? lender->give_back() : void(); }, order.is_abandoned};
}

Reply reply_from(graph::Execution& execution, Mode mode) {
  if (mode == Mode::run) return Outputs{execution.take_outputs()};
  if (mode != Mode::prove) return execution.explanation();
  const graph::Batchability proof = execution.batchability();
  return proof.batch_class && !proof.is_fleeting ? Reply(Version{*proof.batch_class}) : Done{};
}

Error abandoned() {
  return {ErrorKind::timeout, "the run has passed its deadline"};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own it
Later<Failure> Executor::execute(Order order, Collect collect) {
  if (!order.is_abandoned) {
    order.is_abandoned = [lender = order.lender] { return lender != nullptr && lender->is_over(); };
  }
  std::vector<std::shared_ptr<void>> frozen;
  // Only writes that were already under way can tear it again.
  while (true) {
    TableWatch tables(*order.bindings, steps_.parts().stores.size());
    const auto executed = execute_once(order, collect, tables);
    const Failure failure = co_await executed;
    if (!tables.is_torn()) co_return failure;
    if (!frozen.empty()) continue;
    for (const Record* table : tables.tables()) frozen.push_back(steps_.freeze(table->name));
  }
}

Later<Failure> Executor::execute_once(const Order& order, const Collect& collect,
                                      TableWatch& tables) {
  std::optional<graph::Execution> execution;
  Failure failure;
  try {
    execution.emplace(steps_.parts().runtime, *order.run, *order.bindings, order.mode,
                      watch_for(order));
    if (order.preferred_device) execution->prefer(*order.preferred_device);
    if (order.lender != nullptr && order.lender->terms().program) {
      execution->use(*order.lender->terms().program);
    }
    if (order.push != nullptr) execution->stream(*order.push);
    if (order.required_class) execution->require(*order.required_class);
    while (!failure && !tables.is_torn()) {
      std::vector<graph::Task> tasks = execution->next();
      if (tasks.empty()) break;
      if (order.is_abandoned()) throw abandoned();
      const auto performed = perform(std::move(tasks), order, tables);
      failure = co_await performed;
    }
    std::vector<Chore> last;
    if (!failure && !tables.is_torn()) last = collect(*execution);
    if (!last.empty()) {
      const auto done = steps_.perform(std::move(last));
      failure = co_await done;
    }
  } catch (...) {
    failure = current_error();
  }
  if (!execution) co_return failure;
  if (std::vector<graph::Task> tasks = execution->end(); !tasks.empty()) {
    const Order ending{order.run, order.bindings, order.mode, nullptr, [] { return false; }};
    const auto ended = perform(std::move(tasks), ending, tables);
    co_await ended;
  }
  co_return failure;
}

Later<Reply> Executor::answer(Order order, const Padding& padding) {
  std::optional<Run> padded;
  if (!padding.empty()) {
    const auto filled = copy(input_bytes(order.run->inputs), [&] {
      const Loan loan(*order.lender);
      padded = Run{order.run->graph, padding.fill(order.run->inputs), order.run->options};
    });
    const Failure failure = co_await filled;
    // What is wrong with an input is for the execution to say.
    if (failure && failure->kind() != ErrorKind::invalid) co_return *failure;
    if (padded) order.run = &*padded;
  }
  Reply reply;
  const Mode mode = order.mode;
  const auto executed = execute(std::move(order), [&reply, mode](graph::Execution& execution) {
    reply = reply_from(execution, mode);
    return std::vector<Chore>();
  });
  Failure failure = co_await executed;
  if (!failure && mode == Mode::run && padded) {
    OutputValues& outputs = std::get<Outputs>(reply).values;
    const auto cut = copy(output_bytes(outputs), [&] { padding.cut(outputs); });
    failure = co_await cut;
  }
  if (failure) co_return *failure;
  co_return reply;
}

Later<Failure> Executor::compile(std::uint64_t key, std::chrono::nanoseconds estimate,
                                 std::function<void()> work) {
  const Later<Done> admitted;
  gate_.enter(key, [admitted] { admitted.set({}); });
  co_await admitted;
  const auto compiled = steps_.run(estimate, std::move(work));
  const Failure failure = co_await compiled;
  gate_.leave(key);
  co_return failure;
}

Later<Failure> Executor::copy(std::size_t bytes, std::function<void()> work) {
  if (bytes > few_bytes) {
    return steps_.run(std::chrono::nanoseconds(bytes / bytes_per_ns), std::move(work));
  }
  Later<Failure> done;
  done.set(attempt(work));
  return done;
}

Later<Failure> Executor::perform(std::vector<graph::Task> tasks, const Order& order,
                                 TableWatch& tables) {
  if (Occupant* occupant = order.occupant) {
    const bool has_had_turn = std::chrono::nanoseconds(occupant->compute_ns) > longest_turn;
    if (compiles(tasks[0]) || has_had_turn) occupant->move_to(std::nullopt);
    if (tasks[0].device) occupant->move_to(tasks[0].device);
  }
  if (tasks.size() == 1) return begin(std::move(tasks[0]), order, tables);
  std::vector<Later<Failure>> begun;
  begun.reserve(tasks.size());
  for (graph::Task& task : tasks) begun.push_back(begin(std::move(task), order, tables));
  return all_of(std::move(begun));
}

Later<Failure> Executor::begin(graph::Task task, const Order& order, TableWatch& tables) {
  const bool is_compiling = compiles(task);
  auto work = [&order, own = std::move(task.work)] {
    if (order.is_abandoned()) throw abandoned();
    own();
  };
  if (is_compiling) return compile(plan_key(order), task.estimate, std::move(work));
  if (!task.device) return steps_.run(task.estimate, std::move(work));
  auto timed = [occupant = order.occupant, &tables, device = *task.device,
                work = std::move(work)](Store& store) {
    const Deadline start = Deadline::clock::now();
    tables.observe(device, store, work);
    if (occupant != nullptr) occupant->compute_ns += (Deadline::clock::now() - start) / 1ns;
  };
  return steps_.perform(Chore{*task.device, task.estimate, std::move(timed)});
}

}  // namespace roost
