// Turns a draft into a routine: compiles its kernels, packs their operands, and plans its memory.
#include "graph/assemble.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/overloaded.hpp"
#include "device/chain.hpp"
#include "graph/passes/passes.hpp"

namespace roost::graph {
namespace {

using kernel::Kernel;

struct Summary {
  std::string_view kind;
  std::string detail;
  /// The bytes that a device could read in the same time, roughly.
  double effort;
};

constexpr double effort_per_multiply = 0.2;
/// A kernel cannot be given up halfway, and a broadcast lets a few bytes ask for years of work.
constexpr double longest_kernel_ns = 3600e9;

double count(const Shape& shape) {
  return static_cast<double>(count_of(shape));
}

std::string with(const kernel::Epilogue& epilogue) {
  constexpr std::array activations{"", " + relu", " + gelu", " + gelu"};
  return fmt::format("{}{}{}", epilogue.has_bias ? " + bias" : "",
                     epilogue.has_residual ? " + residual" : "",
                     activations.at(static_cast<int>(epilogue.activation)));
}

Summary product(std::string_view kind, const kernel::Operand& a, const kernel::Operand& b,
                const kernel::Epilogue& epilogue, double multiplies) {
  return {kind,
          fmt::format("{} {} x {}{}", to_string(a.dtype), to_string(a.shape), to_string(b.shape),
                      with(epilogue)),
          effort_per_multiply * multiplies + 4 * (count(a.shape) + count(b.shape))};
}

Summary summarise(const kernel::Chain& chain) {
  double effort = 0;
  for (const kernel::Chain::Stage& stage : chain.stages) {
    const auto taps = static_cast<double>(stage.down.size * stage.across.size);
    const bool is_conv = stage.window == kernel::Chain::Stage::Window::conv;
    const std::int64_t depth =
        is_conv ? chain.stages[stage.sources[0]].extents[1] / stage.groups : 1;
    effort += count({stage.extents.begin(), stage.extents.end()}) *
              (2 + effort_per_multiply * taps * static_cast<double>(depth));
  }
  return {"rolled", fmt::format("{} stages", chain.stages.size()), effort};
}

Summary summarise(const Kernel& kernel) {
  const auto plain = [](std::string_view kind, const Shape& shape, double effort) {
    return Summary{kind, to_string(shape), count(shape) * effort};
  };
  return std::visit(
      Overloaded{[&](const kernel::Loop& loop) {
                   Summary summary =
                       plain("loop", loop.extents, 2 * static_cast<double>(loop.body.size()));
                   if (loop.reduced > 0)
                     summary.detail += fmt::format(", reducing {}", loop.reduced);
                   return summary;
                 },
                 [](const kernel::Matmul& work) {
                   return product("matmul", work.a, work.b, work.epilogue,
                                  count(work.a.shape) * static_cast<double>(work.b.shape.back()));
                 },
                 [](const kernel::Conv& work) {
                   return product("conv", work.x, work.w, work.epilogue,
                                  count(work.out.shape) * count(work.w.shape) /
                                      static_cast<double>(work.w.shape[0]));
                 },
                 [](const kernel::Attention& work) {
                   return product("attention", work.q, work.k, {work.bias.has_value()},
                                  2 * count(work.q.shape) * static_cast<double>(work.k.shape[2]));
                 },
                 [](const kernel::Bags& work) {
                   double effort = 0;
                   for (const auto& bag : work.bags)
                     effort += 8 * count({bag.entries + bag.rows, bag.width});
                   return Summary{"bags", fmt::format("{} tables", work.bags.size()), effort};
                 },
                 [](const kernel::Rolling& work) { return summarise(*work.chain); },
                 [&](const kernel::Scan& work) {
                   return plain("scan", {work.outer, work.length, work.inner}, 16);
                 },
                 [&](const kernel::Sort& work) {
                   return plain("sort", {work.rows, work.length}, 256);
                 },
                 [&](const kernel::Scatter& work) {
                   return plain("scatter", {work.count, work.width}, 32);
                 }},
      kernel.work);
}

/// A draft, and for each of its calls what is to be launched.
struct Work {
  Draft draft;
  std::vector<kernel::SharedCompiled> compiled;
  std::vector<Summary> summaries;
  Hash hash{};
  Unpack unpack;

  int add_block(Block block) {
    draft.blocks.push_back(std::move(block));
    return static_cast<int>(draft.blocks.size() - 1);
  }

  void add_call(Draft::Call call, kernel::SharedCompiled kernel, Summary summary) {
    draft.calls.push_back(std::move(call));
    compiled.push_back(std::move(kernel));
    summaries.push_back(std::move(summary));
  }

  void add_packing(const kernel::Compiled::Packing& packing, Draft::Argument from, int to,
                   const std::vector<std::int32_t>& origins) {
    add_call({{}, {from, {to, 0, true}}, origins}, packing.packer,
             {"pack", packing.layout, 4 * static_cast<double>(packing.bytes)});
  }
};

void compile_all(std::span<Work* const> works, kernel::Compiler& compiler) {
  std::vector<Kernel> kernels;
  for (Work* work : works) {
    for (Draft::Call& call : work->draft.calls) {
      for (const Draft::Argument& argument : call.arguments) {
        const std::size_t bits = argument.offset_bytes | BufferPool::alignment;
        call.kernel.alignments.push_back(bits & (~bits + 1));
      }
      work->summaries.push_back(summarise(call.kernel));
      kernels.push_back(call.kernel);
    }
  }
  const std::vector<kernel::SharedCompiled> compiled = compiler.compile(kernels);
  auto next = compiled.begin();
  for (Work* work : works) {
    work->compiled.assign(next, next + std::ssize(work->draft.calls));
    next += std::ssize(work->draft.calls);
  }
}

/// The operand that a product may have packed, and whether that would be kept.
std::pair<const kernel::Operand&, bool> weights_of(const Kernel& kernel) {
  if (const auto* conv = std::get_if<kernel::Conv>(&kernel.work))
    return {conv->w, conv->w_is_stored};
  const auto& matmul = std::get<kernel::Matmul>(kernel.work);
  return {matmul.b, matmul.b_is_stored};
}

/// Makes a feed as `recipes` does, or takes it as it is, and then packs it.
Work packing_recipe(const std::map<std::size_t, Work>& recipes, const Block& feed,
                    std::size_t offset_bytes, const kernel::Compiled::Packing& packing,
                    const kernel::Operand& operand) {
  const auto earlier = recipes.find(feed.index);
  Work recipe = earlier != recipes.end() ? earlier->second : Work{{{feed}}};
  std::vector<Block>& blocks = recipe.draft.blocks;
  int from = 0;
  if (earlier != recipes.end()) {
    from = static_cast<int>(std::ranges::find(blocks, Block::Kind::output, &Block::kind) -
                            blocks.begin());
    blocks[from].kind = Block::Kind::scratch;
  }
  recipe.add_packing(packing, {from, offset_bytes},
                     recipe.add_block({Block::Kind::output, packing.bytes}), {});
  recipe.hash = hash_of(recipe.hash, offset_bytes, operand.shape, operand.strides, packing.layout);
  // No element is twice in an operand, so one of this size has them all.
  if (byte_size(operand.dtype, operand.shape) != feed.bytes) {
    recipe.unpack = nullptr;
  } else {
    recipe.unpack = earlier != recipes.end() ? chain(packing.unpack, feed.bytes, recipe.unpack)
                                             : packing.unpack;
  }
  return recipe;
}

void add_packings(Work& main, std::map<std::size_t, Work>& recipes, std::size_t next_feed) {
  std::vector<Draft::Call> calls = std::exchange(main.draft.calls, {});
  const auto compiled = std::exchange(main.compiled, {});
  std::vector<Summary> summaries = std::exchange(main.summaries, {});
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (const auto& packing = compiled[i]->packing) {
      Draft::Argument& argument = calls[i].arguments[1];
      const auto [operand, is_stored] = weights_of(calls[i].kernel);
      int packed = 0;
      if (is_stored) {
        recipes.emplace(next_feed, packing_recipe(recipes, main.draft.blocks[argument.block],
                                                  argument.offset_bytes, *packing, operand));
        packed = main.add_block({Block::Kind::feed, packing->bytes, next_feed++});
      } else {
        packed = main.add_block({Block::Kind::scratch, packing->bytes});
        main.add_packing(*packing, argument, packed, calls[i].origins);
      }
      argument = {packed};
    }
    main.add_call(std::move(calls[i]), compiled[i], std::move(summaries[i]));
  }
}

/// Where each block is. It lists the inputs that are read, and gathers the literals.
std::vector<Routine::Argument> place_blocks(const Draft& draft, Routine& routine) {
  std::vector<bool> is_used(draft.blocks.size());
  for (const Draft::Call& call : draft.calls) {
    for (const Draft::Argument& argument : call.arguments) {
      if (argument.block >= 0) is_used[argument.block] = true;
    }
  }
  const MemoryPlan memory = plan_memory(lifetimes_of(draft));
  routine.scratch_bytes = memory.bytes;
  std::vector<Routine::Argument> places(draft.blocks.size());
  std::vector<std::uint8_t> literals;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Block& block = draft.blocks[i];
    if (block.kind == Block::Kind::scratch) {
      places[i] = {Routine::arena_base, memory.offsets[i]};
    } else if (block.kind == Block::Kind::feed && is_used[i]) {
      places[i] = {Routine::first_input_base + static_cast<std::int32_t>(routine.inputs.size())};
      routine.inputs.push_back(block.index);
    } else if (block.kind == Block::Kind::literal && is_used[i]) {
      literals.resize(round_up(literals.size(), BufferPool::alignment));
      places[i] = {Routine::literals_base, literals.size()};
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(block.literal.data());
      literals.insert(literals.end(), bytes, bytes + block.bytes);
    }
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Block& block = draft.blocks[i];
    if (block.kind != Block::Kind::output) continue;
    places[i] = {Routine::first_input_base +
                 static_cast<std::int32_t>(routine.inputs.size() + block.index)};
    routine.output_bytes.resize(std::max(routine.output_bytes.size(), block.index + 1));
    routine.output_bytes[block.index] = block.bytes;
  }
  routine.literals = std::move(literals);
  routine.literals_hash = hash_of(routine.literals);
  return places;
}

Routine finish(Work work, const DeviceTraits& device) {
  Routine routine;
  const std::vector<Routine::Argument> places = place_blocks(work.draft, routine);
  double ns = 0;
  for (std::size_t i = 0; i < work.draft.calls.size(); ++i) {
    Draft::Call& call = work.draft.calls[i];
    std::size_t written_bytes = 0;
    for (const auto [block, offset_bytes, is_written] : call.arguments) {
      const auto place = block < 0 ? Routine::Argument{Routine::null_base} : places[block];
      routine.arguments.push_back(
          {place.base, place.offset_bytes + offset_bytes, block, is_written});
      if (is_written) written_bytes = std::max(written_bytes, work.draft.blocks[block].bytes);
    }
    Summary& summary = work.summaries[i];
    const double own_ns = summary.effort / device.bytes_per_ns;
    if (own_ns > longest_kernel_ns) {
      fail(ErrorKind::exhausted, "one kernel ({} {}) would hold {} for more than an hour",
           summary.kind, summary.detail, device.name);
    }
    ns += 1000 + own_ns;
    routine.workspace_bytes = std::max(routine.workspace_bytes, work.compiled[i]->workspace_bytes);
    routine.calls.push_back({work.compiled[i], call.arguments.size(), summary.kind,
                             std::move(summary.detail), std::move(call.origins), written_bytes});
    if (const auto* rolling = std::get_if<kernel::Rolling>(&call.kernel.work)) {
      routine.calls.back().chain = rolling->chain;
    }
  }
  routine.sites = std::move(work.draft.sites);
  routine.estimate = std::chrono::nanoseconds(static_cast<std::int64_t>(std::min(ns, 1e15)));
  return routine;
}

}  // namespace

void assemble(Stage& stage, Draft draft, std::map<std::size_t, DraftRecipe>&& recipes,
              std::size_t next_feed, Device& device) {
  Work main{std::move(draft)};
  std::map<std::size_t, Work> prepared;
  std::vector<Work*> works{&main};
  for (auto& [feed, recipe] : recipes) {
    prepared[feed] = {std::move(recipe.draft), {}, {}, recipe.hash, std::move(recipe.unpack)};
    works.push_back(&prepared[feed]);
  }
  compile_all(works, device.compiler());
  add_packings(main, prepared, next_feed);

  stage.routine = finish(std::move(main), device.traits());
  for (const std::size_t input : stage.routine.inputs) {
    const auto found = prepared.find(input);
    if (found == prepared.end()) {
      stage.reads.push_back(input);
    } else if (!stage.recipes.contains(input)) {
      const Hash hash = found->second.hash;
      Unpack unpack = std::move(found->second.unpack);
      Recipe& recipe = stage.recipes[input] = {finish(std::move(found->second), device.traits()),
                                               hash, std::move(unpack)};
      stage.reads.insert(stage.reads.end(), recipe.routine.inputs.begin(),
                         recipe.routine.inputs.end());
    }
  }
}

}  // namespace roost::graph
