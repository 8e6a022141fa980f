#include "passes/quantization/selection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <ranges>

#include "base/overloaded.h"
#include "passes/coded.h"
#include "passes/pattern.h"
#include "passes/quantization/names.h"
#include "passes/quantization/weights.h"

namespace stretto::quantization {
namespace {

using passes::made_by;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// A smaller table saves nothing, and a shorter row little more than its scale takes.
constexpr int64_t kMinTableElements = 1 << 14;
constexpr int64_t kMinTableRow = 16;

bool is_float_data(const Value* x) { return x->dtype() == DType::kF32 && x->dependence() == Dependence::kData; }

bool computes_float_data(const Node& node) { return node.outputs().size() == 1 && is_float_data(node.output()); }

bool is_layer(const Node& node) {
  if (!node.is_any<op::Conv, op::MatMul, op::Gather>() || !computes_float_data(node)) return false;
  const auto* gather = node.as<op::Gather>();
  const Tensor* weights = (gather != nullptr ? node.input(0) : node.input(kWeights))->constant();
  if (weights == nullptr || weights->count() == 0) return false;
  if (node.is_any<op::Conv>()) return true;
  if (weights->rank() != 2) return false;
  // An outer product gains nothing, and makes the angles of rotary embeddings from positions.
  if (gather == nullptr) return node.input(kData)->size(-1) != 1;
  return gather->axis == 0 && weights->count() >= kMinTableElements && weights->shape()[1] >= kMinTableRow;
}

/// It only picks elements, so its result keeps the range of its input.
bool keeps_range(const Node& node) {
  const auto* pool = node.as<op::Pool>();
  return passes::keeps_grid(node) || (pool != nullptr && pool->fn == op::PoolFn::kMax);
}

/// Whether an error of one step in its operands stays about that small in its result.
bool tolerates_rounding(const Node& node) {
  const Overloaded elementwise{
      [](const op::Unary& unary) {
        using enum op::UnaryFn;
        return unary.fn == kAbs || unary.fn == kNeg || unary.fn == kTanh || unary.fn >= kSigmoid;
      },
      [](const op::Binary& binary) {
        using enum op::BinaryFn;
        return binary.fn <= kMul || binary.fn == kMin || binary.fn == kMax || binary.fn == kPrelu;
      }};
  const Overloaded test{
      elementwise,
      [&](const op::Chain& chain) {
        return std::ranges::all_of(chain.steps, [&](const auto& step) {
          // Hard-swish and its kin are often spelled with a division by a number.
          const auto* binary = std::get_if<op::Binary>(&step.op);
          const Value* divisor =
              binary != nullptr && binary->fn == op::BinaryFn::kDiv ? node.input(step.operands[1]) : nullptr;
          return divisor != nullptr ? divisor->constant() != nullptr : std::visit(elementwise, step.op);
        });
      },
      [](const op::Reduce& reduce) { return reduce.fn == op::ReduceFn::kMean; },
      [&](const auto&) { return node.is_any<op::Pool, op::Concat>(); }};
  return std::visit(test, node.op());
}

/// The operands that are worth storing as integers: not the constants, nor the gates that are broadcast.
Values bulky_operands(const Node& node) {
  if (keeps_range(node)) return {node.input(0)};
  Values operands = node.inputs();
  if (!node.is_any<op::Binary, op::Chain>()) return operands;
  const Shape& shape = node.output()->shape();
  std::erase_if(operands, [&](const Value* x) {
    const auto is_spread = [](const Dim& own, const Dim& size) { return own == 1 && size != 1; };
    return x->constant() != nullptr || !std::ranges::equal(x->shape(), shape, std::not_fn(is_spread));
  });
  return operands;
}

/// What the function that makes `x` can give at all. TensorRT's ranges are symmetric, even after a ReLU.
Range bounds_of(const Value* x) {
  const Overloaded last_function{[](const op::Unary& unary) { return unary; },
                                 [](const op::Chain& chain) {
                                   const auto* last = std::get_if<op::Unary>(&chain.steps.back().op);
                                   return last != nullptr ? *last : op::Unary();
                                 },
                                 [](const auto& other) {
                                   if constexpr (requires { other.activation; }) return other.activation;
                                   return op::Unary();
                                 }};
  const op::Unary last = x->producer() != nullptr ? std::visit(last_function, x->producer()->op()) : op::Unary();
  switch (last.fn) {
    using enum op::UnaryFn;
    case kClamp: return {last.a, last.b};
    case kSigmoid:
    case kHardSigmoid: return {0, 1};
    case kHardSwish: return {-0.375F, kInfinity};
    case kSilu: return {-0.28F, kInfinity};
    default: return {-kInfinity, kInfinity};
  }
}

/// Two sweeps. Forwards: which values an int8 node could write. Backwards: which of those an int8 layer has a use for.
class Selector {
 public:
  Selector(Graph& whole, const Options& options, const LayerSet& keep_f32) : options_(options), keep_f32_(keep_f32) {
    for (Graph* graph : all_graphs(whole)) {
      for (Node& node : graph->nodes()) {
        has_tokens_ = has_tokens_ || node.is_any<op::Attention, op::LayerNorm>();
        if (computes_float_data(node)) places_.push_back({graph, &node});
      }
    }
  }

  Selection run() && {
    for (const Place& place : places_) is_layer(*place.node) ? offer_layer(place) : offer_light_node(*place.node);
    auto layer = selection_.layers.rbegin();
    for (const Place& place : places_ | std::views::reverse) {
      is_layer(*place.node) ? settle_layer(*layer++) : settle_light_node(place);
    }
    std::ranges::reverse(selection_.light_nodes);
    return std::move(selection_);
  }

 private:
  /// Before there is a recipe, every value is taken to have a range.
  std::optional<Range> own_range(Value* x) const {
    if (!options_.recipe) return Range{0, 1};
    const Value* source = before_rearranging(x);
    const auto found = options_.recipe->ranges.find(source->label());
    if (found == options_.recipe->ranges.end()) return std::nullopt;
    const Range bounds = bounds_of(source);
    // Padding is 0, which must therefore be one of the steps.
    const Range range{std::min(0.F, std::max(found->second.low, bounds.low)),
                      std::max(0.F, std::min(found->second.high, bounds.high))};
    return std::isnormal((range.high - range.low) / 255) ? std::optional(range) : std::nullopt;
  }

  std::optional<Range> range_of(Value* x) const { return offered_.contains(x) ? offered_.at(x) : own_range(x); }

  /// Tokens differ too much for one range to suit them all. So do the features that are pooled from whole pictures.
  bool suits_per_token(const Layer& layer) const {
    const Value* source = before_rearranging(layer.data());
    return has_tokens_ || made_by<op::Reduce>(source) != nullptr;
  }

  Mode mode_of(const Layer& layer) const {
    if (layer.settings->keep_float || keep_f32_.contains(*layer.node)) return Mode::kKept;
    const bool matmul = layer.node->is_any<op::MatMul>();
    // A convolution uses each weight many times, and so is not bound by memory.
    if (options_.weight_bits > 0 && layer.node->is_any<op::Conv>()) return Mode::kNoGain;
    if (options_.weight_bits == 4 && matmul && layer.data()->size(-1).is_constant() &&
        layer.data()->size(-1).value() % kInt4Block == 0) {
      return Mode::kInt4Weights;
    }
    if (options_.weight_bits > 0 || layer.is_table()) return Mode::kInt8Weights;
    if (matmul && (options_.recipe ? layer.settings->per_token : suits_per_token(layer))) return Mode::kPerToken;
    return range_of(layer.data()) ? Mode::kInt8 : Mode::kNoRange;
  }

  const LayerSettings* settings_of(const std::string& name) const {
    static const LayerSettings kDefaults;
    return options_.recipe && options_.recipe->layers.contains(name) ? &options_.recipe->layers.at(name) : &kDefaults;
  }

  void offer(Value* x, const std::optional<Range>& range) {
    if (range) offered_.emplace(x, *range);
  }

  void offer_layer(const Place& place) {
    const std::string name = names_.take(model_name(*place.node));
    Layer& layer = selection_.layers.emplace_back(Layer{place, name, settings_of(name), Mode::kKept});
    layer.mode = mode_of(layer);
    if (layer.mode == Mode::kInt8) offer(place.node->output(), own_range(place.node->output()));
  }

  void offer_light_node(const Node& node) {
    if (keep_f32_.contains(node) || (!keeps_range(node) && !tolerates_rounding(node))) return;
    const Values operands = bulky_operands(node);
    if (operands.empty() || !std::ranges::all_of(operands, [&](const Value* x) { return offered_.contains(x); }))
      return;
    offer(node.output(), keeps_range(node) ? range_of(node.input(0)) : own_range(node.output()));
  }

  void want(Value* x) {
    if (const std::optional<Range> range = range_of(x)) selection_.coded.emplace(x, *range);
  }

  bool writes_integers(const Node& node) const {
    return offered_.contains(node.output()) && selection_.coded.contains(node.output());
  }

  void settle_layer(Layer& layer) {
    if (layer.mode != Mode::kInt8) return;
    // Converting its input and its result would take longer than its little arithmetic saves.
    if (layer.is_depthwise() && !offered_.contains(layer.data()) && !writes_integers(*layer.node)) {
      layer.mode = Mode::kNoGain;
      return;
    }
    want(layer.data());
    if (Value* residual = layer.node->input(kResidual); offered_.contains(residual)) want(residual);
  }

  void settle_light_node(const Place& place) {
    const Node& node = *place.node;
    if (!writes_integers(node)) return;
    selection_.light_nodes.push_back(place);
    for (Value* x : bulky_operands(node)) {
      // A part that is written in the steps of the whole is rounded only once, and then just copied.
      if (node.is_any<op::Concat>() && x->use_count() == 1 && !keeps_range(*x->producer())) {
        selection_.coded.emplace(x, selection_.coded.at(node.output()));
      }
      want(x);
    }
  }

  const Options& options_;
  const LayerSet& keep_f32_;
  std::vector<Place> places_;
  bool has_tokens_ = false;
  UniqueNames names_;
  std::unordered_map<const Value*, Range> offered_;
  Selection selection_;
};

}  // namespace

bool Layer::is_depthwise() const {
  const auto* conv = node->as<op::Conv>();
  return conv != nullptr && conv->groups > 1 && weights()->size(1) == 1;
}

Selection select_nodes(Graph& graph, const Options& options, const LayerSet& keep_f32) {
  return Selector(graph, options, keep_f32).run();
}

}  // namespace stretto::quantization
