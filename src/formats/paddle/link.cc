#include "formats/paddle/link.h"

#include <algorithm>

#include "base/text.h"
#include "formats/paddle/operators.h"
#include "formats/unsupported_operators.h"

namespace stretto::paddle {
namespace {

using SlotNames = std::span<const std::string_view>;

/// PIR's slots come in order. Those that the table does not name follow with no name.
void name_by_position(std::vector<Slot>& slots, SlotNames names) {
  for (size_t i = 0; i < std::min(slots.size(), names.size()); ++i) slots[i].name = names[i];
}

bool is_open_ended(SlotNames names) { return !names.empty() && names.back().ends_with('*'); }

/// Moves the variables of the later slots into the last of the first `count`.
void gather_rest(std::vector<Slot>& slots, size_t count) {
  if (slots.size() <= count) return;
  Names& rest = slots[count - 1].variables;
  for (const Slot& slot : std::span(slots).subspan(count))
    rest.insert(rest.end(), slot.variables.begin(), slot.variables.end());
  slots.resize(count);
}

/// Brings the named slots to the front, in order, and makes empty ones for those that are missing.
void arrange_by_name(std::vector<Slot>& slots, SlotNames names) {
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    auto found = std::ranges::find(slots, *name, &Slot::name);
    if (found == slots.end()) found = slots.insert(found, {std::string(*name)});
    std::rotate(slots.begin(), found, found + 1);
  }
}

void arrange_slots(Operation& operation, Generation generation) {
  const std::vector<std::string_view> words = words_of(operation.definition->slots);
  const auto arrow = std::ranges::find(words, "->");
  const SlotNames inputs(words.begin(), arrow);
  const SlotNames outputs(arrow + 1, words.end());
  const auto arrange = generation == Generation::kLegacy ? arrange_by_name : name_by_position;
  arrange(operation.inputs, inputs);
  arrange(operation.outputs, outputs);
  if (is_open_ended(inputs)) gather_rest(operation.inputs, inputs.size());
  if (!is_open_ended(outputs)) operation.outputs.resize(std::min(operation.outputs.size(), outputs.size()));
}

}  // namespace

void link_operators(Program& program, const CustomFactories& custom) {
  for_each_operation(program.main, [&](Operation& operation) {
    if (custom.contains(operation.kind)) return;
    operation.definition = find_operator(program.generation, operation.kind);
    if (operation.definition != nullptr) arrange_slots(operation, program.generation);
  });
}

void check_operators(const Program& program, const CustomFactories& custom) {
  MissingOperators missing;
  for_each_operation(program.main, [&](const Operation& operation) {
    if (operation.definition == nullptr && !custom.contains(operation.kind)) ++missing[operation.kind];
  });
  if (!missing.empty()) throw refuse_operators(missing);
}

}  // namespace stretto::paddle
