// The keys of programs, plans and proofs, and what happens when one is missing.
#include "graph/planner.hpp"

#include <algorithm>
#include <bit>

#include "device/portable.hpp"
#include "graph/bound.hpp"
#include "graph/passes/prove_batchable.hpp"
#include "graph/passes/slice_batch.hpp"
#include "graph/stream/push.hpp"
#include "store/device_names.hpp"
#include "store/row_shards.hpp"

namespace roost::graph {
namespace {

/// A program gets this many plans for exact shapes before its rows are padded, so that callers with
/// a few fixed sizes compute nothing for nothing.
constexpr std::size_t exact_plans = 12;

/// Keeps four significant bits, which wastes less than an eighth.
std::int64_t bucket_of(std::int64_t rows) {
  return round_up(rows, std::max<std::uint64_t>(std::bit_floor<std::uint64_t>(rows) / 8, 1));
}

template <class T>
const T* entry_as(const Cached& cached) {
  return std::get_if<T>(&cached);
}

void add_types(Hasher& hasher, const Situation& situation) {
  for (const Feed& feed : situation.others) {
    hasher.add(feed.dtype, feed.shape, feed.device, feed.is_stored, feed.is_joined,
               feed.host.has_value());
  }
  for (const auto& [slot, given] : situation.given) {
    hasher.add(slot, given.form, given.first, given.count, given.sparse_shape);
  }
  for (const auto& [name, table] : situation.tables)
    hasher.add(table.dim, table.metric, table.devices);
}

}  // namespace

Hash Planner::program_key() const {
  Hasher hasher;
  if (own_program != nullptr) {
    hasher.add(own_program->key);
  } else if (const auto* name = std::get_if<std::string>(&run_.graph)) {
    hasher.add(bound(bindings_, *name, ObjectKind::graph)->version);
  } else {
    hasher.add(fingerprint(std::get<GraphSpec>(run_.graph)));
  }
  for (const auto& [name, record] : bindings_) {
    if (record->graph) hasher.add(record->version);
    if (!is_split(*record)) continue;
    hasher.add(name, record->fields[0].dtype, record->fields[0].shape, shard_rows(*record));
  }
  for (const auto& [input, name] : split_inputs(run_, bindings_)) hasher.add(input, name);
  return hasher.finish();
}

bool Planner::find_program() {
  const Cached found = caches_.cache.find(program_key());
  if (const auto* linked = entry_as<std::shared_ptr<const Linked>>(found)) linked_ = *linked;
  return linked_ != nullptr;
}

void Planner::make_program() {
  if (find_program()) return;
  const auto* name = std::get_if<std::string>(&run_.graph);
  const auto linked = std::make_shared<Linked>();
  Program& program = linked->program;
  if (own_program != nullptr) {
    program = own_program->make(bindings_);
  } else {
    program = inline_calls(name != nullptr ? Unstored{bound(bindings_, *name)}
                                           : describe_unstored(std::get<GraphSpec>(run_.graph)),
                           name != nullptr, bindings_, split_inputs(run_, bindings_));
    split_tuples(program);
  }
  program.key = program_key();
  std::vector<Feed> weights;
  for (const auto& [record, field] : program.weights) {
    weights.push_back(
        stored_feed(*record, field, device_index(caches_.stores, record->devices[0])));
  }
  linked->weights = std::make_shared<const std::vector<Feed>>(std::move(weights));
  linked_ = linked;
  keep(program.key, linked_, program.steps.size());
}

void Planner::choose_home(const Situation& situation, std::optional<std::size_t> preferred) {
  target_ = {caches_.stores, &caches_.abilities, 0, false, run_.options.optimize};
  if (run_.options.device) {
    target_.home = device_index(caches_.stores, *run_.options.device);
    return;
  }
  const auto placed = std::ranges::find_if(situation.others, &Feed::is_stored);
  if (!situation.weights->empty()) {
    target_.home = *situation.weights->front().device;
  } else if (placed != situation.others.end()) {
    target_.home = *placed->device;
  }
  target_.brings_weights = preferred.value_or(target_.home) != target_.home;
  target_.home = preferred.value_or(target_.home);
}

Hash Planner::plan_key(const Situation& situation) const {
  Hasher hasher;
  hasher.add(linked_->program.key, target_.home, target_.brings_weights, target_.optimize);
  add_types(hasher, situation);
  if (push != nullptr) push->add_to(hasher);
  for (const auto& [question, answer] : situation.answers) {
    hasher.add(question.first, question.second, answer);
  }
  return hasher.finish();
}

Cached Planner::find_plan(const Situation& situation, bool may_pad) {
  for (Hash key = plan_key(situation);;) {
    Cached found = caches_.cache.find(key);
    if (found.index() == 0 && may_pad) return caches_.cache.find(hash_of(key));
    const Ask* ask = entry_as<Ask>(found);
    if (ask == nullptr) return found;
    key = hash_of(key, situation.feed(ask->feed).host);
  }
}

bool Planner::may_resize(const Situation& situation, std::int64_t rows) {
  const auto own = make_proof(situation).batch_class;
  return own && own == make_proof(with_rows(situation, rows)).batch_class;
}

Plan Planner::sliced(Plan plan, const Situation& situation) {
  if (push != nullptr) return plan;  // Its step is not what `lower` gives.
  const auto rows = choose_slice(plan, situation, target_);
  if (!rows || !may_resize(situation, *rows)) return plan;
  const Program& program = linked_->program;
  const Situation slice = with_rows(situation, *rows);
  auto repeated = repeat_over(compile(program, slice, lower(program, slice), target_), *rows,
                              *rows_of(situation));
  return std::move(repeated ? *repeated : plan);
}

std::optional<PadTo> Planner::choose_padding(const Situation& situation) {
  const std::int64_t rows = rows_of(situation).value_or(0);
  const auto is_elsewhere = [](const Feed& feed) { return feed.is_joined && !feed.host; };
  if (linked_->plans_made < exact_plans || bucket_of(rows) == rows ||
      std::ranges::any_of(situation.others, is_elsewhere)) {
    return std::nullopt;
  }
  if (!may_resize(situation, bucket_of(rows))) return std::nullopt;
  return PadTo{bucket_of(rows)};
}

Cached Planner::make_plan(const Situation& situation, bool may_pad) {
  if (Cached found = find_plan(situation, may_pad); found.index() != 0) return found;
  Hash key = plan_key(situation);
  if (const auto padding = may_pad ? choose_padding(situation) : std::nullopt) {
    keep(hash_of(key), *padding);
    return *padding;
  }

  const Lowering lowering = push != nullptr ? push->lower(linked_->program, situation)
                                            : lower(linked_->program, situation, true);
  const auto plan = std::make_shared<const Plan>(
      sliced(compile(linked_->program, situation, lowering, target_), situation));
  ++caches_.compilations;
  ++linked_->plans_made;
  for (const std::size_t feed : lowering.folded) {
    keep(key, Ask{feed});
    key = hash_of(key, situation.feed(feed).host);
  }
  std::size_t weight = 1;
  for (const Stage& stage : plan->stages) {
    weight +=
        stage.routine.calls.size() + stage.recipes.size() + stage.routine.literals.bytes() / 512;
  }
  keep(key, plan, weight);
  return plan;
}

Hash Planner::proof_key(const Situation& situation) const {
  Hasher hasher;
  add_types(hasher.add(std::string("proof"), linked_->program.key), situation);
  return hasher.finish();
}

std::optional<Batchability> Planner::find_proof(const Situation& situation) {
  const Cached found = caches_.cache.find(proof_key(situation));
  const auto* proof = entry_as<Batchability>(found);
  return proof != nullptr ? std::optional(*proof) : std::nullopt;
}

Batchability Planner::make_proof(const Situation& situation) {
  if (auto found = find_proof(situation)) return *found;
  Batchability proof = prove_batchable(linked_->program, situation);
  keep(proof_key(situation), proof);
  return proof;
}

void Planner::keep(const Hash& key, Cached value, std::size_t weight) {
  caches_.cache.put(key, std::move(value), weight, linked_->program.versions);
}

}  // namespace roost::graph
