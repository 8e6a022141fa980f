// The part of the Translator that walks graphs: those of the model, and those that stand for one of its nodes.
#include "formats/onnx/export/translator.h"

#include <algorithm>

#include "base/overloaded.h"
#include "base/text.h"
#include "formats/onnx/export/operators.h"
#include "ir/composites/control_flow.h"
#include "ir/custom_operator.h"
#include "ir/decompose.h"

namespace stretto::onnx::exporter {
namespace {

// Past the number of any symbol that an importer has made.
constexpr int64_t kFirstSymbol = int64_t{1} << 40;

/// The type that the node computes with, unless it only moves elements, or is logic on bools.
std::optional<DType> arithmetic_type(const Node& node) {
  if (node.is_any<op::Unary, op::Binary>() && node.input(0)->dtype() == DType::kBool) return std::nullopt;
  if (node.is_any<op::Select>()) return node.output()->dtype();
  const bool computes =
      node.is_any<op::Unary, op::Binary, op::ScatterElements, op::ScatterNd, op::Reduce, op::Cumulative, op::TopK,
                  op::Softmax, op::LayerNorm, op::GroupNorm, op::Determinant, op::MatMul, op::Conv, op::ConvTranspose,
                  op::Pool, op::Recurrent, op::Resize, op::GridSample, op::RoiAlign>();
  return computes ? std::optional(node.input(0)->dtype()) : std::nullopt;
}

/// Runtimes have few kernels for the narrow types, and ONNX itself leaves out many.
DType widely_supported(DType dtype) {
  if (dtype == DType::kBF16) return DType::kF32;
  if (dtype == DType::kU32) return DType::kI64;
  return !is_float(dtype) && size_of(dtype) < size_of(DType::kI32) ? DType::kI32 : dtype;
}

/// A minimum or maximum of nothing is the end of the wider type's range, which must not wrap.
Value* within_range(Builder& b, const Node& node, Value* wide, DType narrow) {
  const auto* reduce = node.as<op::Reduce>();
  if (reduce == nullptr || is_float(narrow) ||
      provably_less(0, product(permute(node.input(0)->shape(), reduce->axes)))) {
    return wide;
  }
  const bool is_signed = is_integer(narrow) && !is_unsigned(narrow);
  const double count = narrow == DType::kBool ? 2 : std::exp2(8 * size_of(narrow));
  const double lowest = is_signed ? -count / 2 : 0;
  if (reduce->fn == op::ReduceFn::kMax) return b.max(wide, lowest);
  return reduce->fn == op::ReduceFn::kMin ? b.min(wide, lowest + count - 1) : wide;
}

bool is_always_empty(const Value* x) { return std::ranges::count(x->shape(), 0) > 0; }

/// Runtimes and ONNX's own shape inference stumble over operators that can only give nothing.
Wire* empty_tensor(Translator& t, const Type& type) {
  Ints fixed;
  Shape factors;
  for (const Dim& size : type.shape) {
    fixed.push_back(size.is_constant() ? size.value() : 1);
    factors.push_back(size.is_constant() ? 1 : size);
  }
  Wire* empty = t.constant(Tensor(type.dtype, std::move(fixed)));
  return is_static(type.shape) ? empty : t.add("Expand", {empty, t.sizes().vector(factors)});
}

}  // namespace

void decompose(Translator& t, const Node& node) {
  t.rewrite(node, [&](Builder& b, const Values& in) { return Values{stretto::decompose(b, node.op(), in)}; });
}

void compute_as(Translator& t, const Node& node, DType from, DType to) {
  t.rewrite(node, [&](Builder& b, Values operands) {
    for (Value*& x : std::span(operands).subspan(node.is_any<op::Select>() ? 1 : 0)) {
      if (x != nullptr && x->dtype() == from) x = b.cast(x, to);
    }
    Values results = b.apply_all(node.op(), std::move(operands));
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = b.cast(within_range(b, node, results[i], from), node.output(i)->dtype());
    }
    return results;
  });
}

Translator::Translator() { scratch_builder_.specialization()->symbols_made = kFirstSymbol; }

void Translator::set_origin(const Origin& origin) {
  set_layer(origin.name, origin.kind);
  scratch_builder_.set_origin(origin);
}

void Translator::translate(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    try {
      translate(node);
    } catch (const Error& error) {
      throw error.within(describe(node.origin()));
    }
  }
}

void Translator::translate(const Node& node) {
  if (!node.outputs().empty() && is_defined(node.output())) return;
  set_origin(node.origin());
  if (!is_dynamic(node.op()) && std::ranges::all_of(node.outputs(), is_always_empty)) {
    for (const Value* y : node.outputs()) define(y, empty_tensor(*this, y->type()));
    return;
  }
  if (const std::optional<DType> dtype = arithmetic_type(node); dtype && widely_supported(*dtype) != *dtype) {
    return compute_as(*this, node, *dtype, widely_supported(*dtype));
  }
  const Overloaded add_steps{
      [](const op::Custom& custom) {
        throw unsupported("the custom operator {} has no ONNX form; cut it away with the options inputs and outputs",
                          quote(custom.kernel->name()));
      },
      [](const op::Fail& fail) { throw unsupported("{}", fail.message); },
      [&](const auto& op) {
        if constexpr (requires { exporter::translate(*this, node, op); }) {
          exporter::translate(*this, node, op);
        } else {
          decompose(*this, node);
        }
      }};
  std::visit(add_steps, node.op());
}

Value* Translator::adopt(Wire* wire, Type type) {
  Value* value = scratch_.add_input("", std::move(type));
  define(value, wire);
  return value;
}

Values Translator::build(const Values& inputs, const Recipe& recipe) {
  Subgraph subgraph(scratch_builder_);
  Values stand_ins;
  for (Value* x : inputs) stand_ins.push_back(subgraph.capture(x));
  Values results = recipe(subgraph.builder(), stand_ins);

  Graph& graph = *built_.emplace_back(subgraph.graph());
  for (Value* result : results) graph.add_output("", result);
  for (size_t i = 0; i < graph.inputs().size(); ++i) define_same(graph.inputs()[i], subgraph.arguments()[i]);
  const Origin origin = scratch_builder_.origin();
  for (const Node& node : graph.nodes()) translate(node);
  set_origin(origin);
  return results;
}

void Translator::rewrite(const Node& node, const Recipe& recipe) {
  const Values results = build(node.inputs(), recipe);
  for (size_t i = 0; i < results.size(); ++i) define_same(node.output(i), results[i]);
}

std::shared_ptr<Block> Translator::nest(const std::function<void()>& fill) {
  auto inner = std::make_shared<Block>();
  SizeWires outer_sizes = sizes_;
  const Origin origin = scratch_builder_.origin();
  Block* outer = enter(inner.get());
  fill();
  enter(outer);
  sizes_ = std::move(outer_sizes);
  set_origin(origin);
  return inner;
}

}  // namespace stretto::onnx::exporter
