// Finds a run's program and plans in the cache, or makes them.
#pragma once

#include "graph/caches.hpp"

namespace roost::graph {

/// For one run. `find` is brief; `make` is not, and looks in the cache again first.
class Planner {
 public:
  Planner(Runtime::Caches& caches, const Run& run, const Bindings& bindings)
      : caches_(caches), run_(run), bindings_(bindings) {}

  /// If set, its plans are for this step of a stream.
  const Push* push = nullptr;
  const OwnProgram* own_program = nullptr;

  bool find_program();
  void make_program();
  [[nodiscard]] const Linked* linked() const { return linked_.get(); }

  /// Settles where the work goes that no data ties to a device.
  void choose_home(const Situation& situation, std::optional<std::size_t> preferred);
  [[nodiscard]] std::size_t home() const { return target_.home; }

  /// Nothing, a plan, or `PadTo`, which only comes if it `may_pad`.
  Cached find_plan(const Situation& situation, bool may_pad);
  Cached make_plan(const Situation& situation, bool may_pad);

  std::optional<Batchability> find_proof(const Situation& situation);
  Batchability make_proof(const Situation& situation);

 private:
  [[nodiscard]] Hash program_key() const;
  [[nodiscard]] Hash plan_key(const Situation& situation) const;
  [[nodiscard]] Hash proof_key(const Situation& situation) const;
  /// Whether each row would get the same from a plan for that many.
  bool may_resize(const Situation& situation, std::int64_t rows);
  Plan sliced(Plan plan, const Situation& situation);
  std::optional<PadTo> choose_padding(const Situation& situation);
  void keep(const Hash& key, Cached value, std::size_t weight = 1);

  Runtime::Caches& caches_;
  const Run& run_;
  const Bindings& bindings_;
  std::shared_ptr<const Linked> linked_;
  Target target_{};
};

}  // namespace roost::graph
