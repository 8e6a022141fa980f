#include "formats/paddle/lod.h"

#include <unordered_map>

#include "base/text.h"
#include "formats/paddle/operators.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {

LodEnds trace_lods(const Program& program) {
  LodEnds ends;
  // For each variable with a LoD, the input that it comes from; or an empty name, where an operator made it.
  std::unordered_map<std::string, std::string> origins;
  const auto note_origin = [&](const std::string& variable, NameSet& inputs) {
    const auto found = origins.find(variable);
    if (found != origins.end() && !found->second.empty()) inputs.insert(found->second);
    return found != origins.end();
  };
  for (const std::string& name : program.main.arguments) {
    if (program.declaration(name).has_lod) origins[name] = name;
  }

  for_each_operation(program.main, [&](const Operation& operation) {
    if (operation.definition == nullptr) return;
    const LodUse use = operation.definition->lod;
    for (const Slot& slot : use != LodUse::kPasses ? std::span(operation.inputs) : std::span<const Slot>()) {
      for (const std::string& name : slot.variables) note_origin(name, ends.read_inputs);
    }
    const auto source = origins.find(lod_source(operation));
    if (use == LodUse::kConsumes || (use == LodUse::kPasses && source == origins.end())) return;
    const std::string origin = use == LodUse::kPasses ? source->second : "";
    for (const Slot& slot : operation.outputs) {
      for (const std::string& name : slot.variables) {
        if (!name.empty()) origins[name] = origin;
      }
    }
  });

  for (size_t i = 0; i < program.main.results.size(); ++i) {
    if (note_origin(program.main.results[i], ends.passed_inputs)) ends.outputs.push_back(i);
  }
  return ends;
}

const std::string& lod_source(const Operation& operation) {
  static const std::string kNone;
  return operation.inputs.empty() || operation.inputs[0].variables.empty() ? kNone : operation.inputs[0].variables[0];
}

Value* checked_lod(Builder& b, Value* offsets, const Dim& rows, std::string_view name) {
  Value* before = b.concat({b.sizes({0}), offsets}, 0);
  Value* steps = b.sub(b.concat({offsets, b.sizes({rows})}, 0), before);
  Value* margins = b.add(slice_at(b, steps, 0, 0), slice_at(b, steps, 0, offsets->size(0)));
  Value* rises = b.less_equal(0, b.reduce(op::ReduceFn::kMin, steps, {0}, false));
  const Branch accept = [&](Builder&, const Capture& capture) { return Values{capture ? capture(offsets) : offsets}; };
  const Branch refuse = [&](Builder&, const Capture&) -> Values {
    throw invalid("the LoD of {} must rise from 0 to its number of rows", quote(name));
  };
  return conditional(b, b.min(rises, b.equal(margins, 0)), accept, refuse).at(0);
}

}  // namespace stretto::paddle
