// Replaces a tuple or table by the fields that are read. The others are never looked at, so they
// are not loaded, not sent, and cost no time to compile.
#include <map>

#include "core/fail.hpp"
#include "graph/check.hpp"
#include "graph/program.hpp"

namespace roost::graph {
namespace {

using Kind = Program::Slot::Kind;

/// The slot that stands for each one: itself, or the first that imports the same thing.
std::vector<SlotId> resolve_fields(Program& program) {
  std::vector<SlotId> same(program.slots.size());
  for (std::size_t slot = 0; slot < same.size(); ++slot) same[slot] = static_cast<SlotId>(slot);
  std::map<
      std::tuple<Import::Kind, std::string, std::optional<std::string>, std::optional<std::size_t>>,
      SlotId>
      first;
  const auto note = [&](const Import& import) {
    same[import.slot] =
        first.try_emplace({import.kind, import.name, import.field, import.shard}, import.slot)
            .first->second;
  };
  for (const Import& import : program.imports) note(import);

  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    Program::Step& step = program.steps[index];
    for (SlotId& input : step.inputs) input = input == no_slot_id ? input : same[input];
    if (step.node->op != "Field") continue;
    const auto origin = static_cast<std::int32_t>(index);
    const bool is_unary = step.inputs.size() == 1 && step.outputs.size() == 1;
    const SlotId whole = is_unary ? step.inputs[0] : no_slot_id;
    if (whole == no_slot_id || program.slots[whole].kind != Kind::import ||
        program.imports[program.slots[whole].index].field) {
      invalid("{}: only a tuple or a table has fields", program.describe(origin));
    }
    Import field = program.imports[program.slots[whole].index];
    field.field = target_of(*step.node);
    field.origin = origin;
    field.slot = step.outputs[0];
    program.slots[field.slot] = {Kind::import, static_cast<std::int32_t>(program.imports.size())};
    note(program.imports.emplace_back(std::move(field)));
  }
  return same;
}

}  // namespace

void split_tuples(Program& program) {
  const std::vector<SlotId> same = resolve_fields(program);
  std::vector<bool> is_output(program.slots.size());
  std::vector<bool> is_read(program.slots.size());
  std::vector<bool> is_needed(program.steps.size());
  const auto need = [&](SlotId slot) {
    if (program.slots[slot].kind == Kind::step) is_needed[program.slots[slot].index] = true;
  };
  for (SlotId& output : program.outputs) {
    output = same[output];
    is_output[output] = true;
    need(output);
  }
  for (auto index = static_cast<std::int32_t>(program.steps.size()); index-- > 0;) {
    if (!is_needed[index]) continue;
    if (program.steps[index].node->op == "Search") program.searches.push_back(index);
    for (const SlotId input : program.steps[index].inputs) {
      if (input == no_slot_id) continue;
      is_read[input] = true;
      need(input);
    }
  }

  std::erase_if(program.imports, [&](const Import& import) {
    return !is_read[import.slot] && !is_output[import.slot];
  });
  for (std::size_t index = 0; index < program.imports.size(); ++index) {
    Import& import = program.imports[index];
    import.is_read = is_read[import.slot];
    program.slots[import.slot].index = static_cast<std::int32_t>(index);
  }
}

}  // namespace roost::graph
