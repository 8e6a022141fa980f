// The model's ends: its inputs and outputs, and the check of what its graph assumes.
#include "formats/onnx/export/export.h"

#include <algorithm>

#include "base/error.h"
#include "formats/onnx/export/file.h"
#include "formats/onnx/export/translator.h"

namespace stretto::onnx {
namespace {

using exporter::Terminal;
using exporter::Translator;
using exporter::Wire;

/// Declares the inputs, and returns the assumed sizes that their declarations do not fix.
std::vector<Assumptions::Size> add_inputs(Translator& t, const Graph& graph, const Description& description) {
  const std::vector<Assumptions::Size>& assumed = description.assumptions.sizes;
  Shape fixed;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value* x = graph.inputs()[i];
    Type declared{x->dtype(), description.inputs[i].shape.value()};
    for (int64_t axis = 0; axis < x->rank(); ++axis) {
      if (const auto size = std::ranges::find(assumed, x->size(axis), &Assumptions::Size::formula);
          size != assumed.end()) {
        declared.shape[axis] = size->value;
        fixed.push_back(size->formula);
      }
    }
    Wire* wire = t.new_wire();
    wire->name = description.inputs[i].name;
    t.block().inputs.push_back({wire, std::move(declared)});
    t.define(x, wire);
  }
  std::vector<Assumptions::Size> open = assumed;
  std::erase_if(open, [&](const Assumptions::Size& size) { return std::ranges::count(fixed, size.formula) > 0; });
  return open;
}

/// The same value, by way of an index that is out of range unless the assumptions hold: ONNX has no assertion.
Value* guarded(Translator& t, const Graph& graph, Value* y, const Assumptions& assumed) {
  if (assumed.sizes.empty() && assumed.inputs.empty()) return y;
  Values operands = graph.inputs();
  operands.push_back(y);
  t.set_origin({"the inputs differ from those for which the model was exported", "Gather"});
  return t.build(operands, [&](Builder& b, const Values& in) {
    Value* faults = b.size(0);
    for (const auto& [formula, value] : assumed.sizes) faults = b.add(faults, b.size(1 - is_equal(formula, value)));
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const auto expected = assumed.inputs.find(graph.inputs()[i]->name());
      if (expected == assumed.inputs.end()) continue;
      Value* wanted = b.constant(expected->second);
      Value* same = b.max(b.equal(in[i], wanted), b.min(b.is_nan(in[i]), b.is_nan(wanted)));
      Value* differing = b.cast(b.logical_not(same), DType::kI64);
      faults = b.add(faults, b.reduce(op::ReduceFn::kSum, differing, iota(0, differing->rank()), false));
      for (int64_t axis = 0; axis < wanted->rank(); ++axis) {
        faults = b.add(faults, b.size(1 - is_equal(in[i]->size(axis), wanted->size(axis))));
      }
    }
    return Values{b.gather(b.unsqueeze(in.back(), {0}), faults, 0)};
  })[0];
}

void add_output(Translator& t, const Value* y, const Port& port) {
  t.set_origin({});
  Wire* wire = t.get(y);
  if (wire->name != port.name) {
    if (wire->constant || !wire->name.empty()) wire = t.add("Identity", {wire});
    // Some frameworks give an output the name of the input that it updates, but here a name has one value.
    std::string name = port.name;
    const auto has_name = [&](const Terminal& other) { return other.wire->name == name; };
    while (std::ranges::any_of(t.block().inputs, has_name) || std::ranges::any_of(t.block().outputs, has_name)) {
      name += "_output";
    }
    wire->name = std::move(name);
  }
  t.block().outputs.push_back({wire, {y->dtype(), port.shape.value()}});
}

}  // namespace

void export_model(const Graph& graph, const Description& description, const std::string& path) {
  if (graph.outputs().empty()) throw unsupported("the model has no outputs, and ONNX needs one");
  Translator t;
  const Assumptions unchecked{add_inputs(t, graph, description), description.assumptions.inputs};
  t.translate(graph);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    add_output(t, guarded(t, graph, graph.outputs()[i], unchecked), description.outputs[i]);
  }
  const exporter::Wires constants = t.finish();
  exporter::write_file(t.block(), constants, description, path);
}

}  // namespace stretto::onnx
