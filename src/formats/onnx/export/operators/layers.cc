// Matrix products, convolutions, pools and recurrent layers.
#include <algorithm>
#include <limits>
#include <optional>

#include "formats/onnx/export/operators.h"
#include "ir/composites/quantization.h"
#include "ir/composites/shapes.h"
#include "ir/composites/windows.h"

namespace stretto::onnx::exporter {
namespace {

using op::UnaryFn;

// ---- Products ----

/// Translates a product's residual and activation as nodes of their own, if it has any.
template <typename Product>
bool split_epilogue(Translator& t, const Node& node, Product op) {
  if (node.input(kResidual) == nullptr && op.activation.fn == UnaryFn::kIdentity) return false;
  const op::Unary activation = std::exchange(op.activation, {});
  t.rewrite(node, [&](Builder& b, Values in) {
    in.resize(kResidual + 1);
    Value* y = b.apply(op, {in[kData], in[kWeights], in[kBias]});
    return Values{b.unary(activation, in[kResidual] != nullptr ? b.add(y, in[kResidual]) : y)};
  });
  return true;
}

Wire* right_operand(Translator& t, const Value* x, bool transposed) {
  Ints order = natural_order(x->rank());
  if (transposed) std::swap(order.back(), order.end()[-2]);
  return t.get(x, order);
}

/// Transposes quantised weights while they are integers, so that their DequantizeLinear feeds the product itself.
Wire* dequantize_transposed(Translator& t, const Node& dequantize) {
  const Values result = t.build(dequantize.inputs(), [](Builder& b, Values in) {
    for (Value*& x : in) x = b.transpose(b.unsqueeze(x, iota(0, 2 - x->rank())), {1, 0});
    return Values{b.apply(op::Dequantize{}, in)};
  });
  return t.get(result[0]);
}

// ---- Windows ----

/// Where ONNX can derive the padding from the input's sizes, the word for that.
std::optional<std::string> automatic_padding(const op::Window& window, const Value* x) {
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    // Runtimes refuse the one, and disagree about the other.
    if (window.dilations[axis] > 1 || window.strides[axis] > window.kernel[axis]) return std::nullopt;
  }
  for (const OddPixel odd : {OddPixel::kAfter, OddPixel::kBefore}) {
    op::Window same = window;
    pad_same(same, spatial_sizes(x, window), odd);
    if (same.pad_before == window.pad_before && same.pad_after == window.pad_after) {
      return odd == OddPixel::kAfter ? "SAME_UPPER" : "SAME_LOWER";
    }
  }
  return std::nullopt;
}

/// Nothing where no attribute can say it. Runtimes want a pool's padding to be shorter than its kernel.
std::optional<Attribute> padding_attribute(const op::Window& window, const Value* x, bool is_pool) {
  const Shape amounts = joined(window.pad_before, window.pad_after);
  if (!is_static(amounts)) {
    const std::optional<std::string> word = automatic_padding(window, x);
    return word ? std::optional(Attribute{"auto_pad", *word}) : std::nullopt;
  }
  for (size_t i = 0; is_pool && i < amounts.size(); ++i) {
    if (amounts[i].value() >= window.kernel[i % window.kernel.size()]) return std::nullopt;
  }
  return Attribute{"pads", to_ints(amounts)};
}

Attributes window_attributes(const op::Window& window) {
  Attributes attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  if (product(window.dilations) > 1) attributes.push_back({"dilations", window.dilations});
  return attributes;
}

/// Pads the spatial axes of an image that is channels first. `fill` may be null.
Wire* pad_image(Translator& t, Wire* image, const Shape& before, const Shape& after, Wire* fill) {
  return t.add("Pad", {image, t.sizes().vector(joined(joined({0, 0}, before), joined({0, 0}, after))), fill});
}

/// Adds the step that slides a window over the node's first input, with `others` as its further inputs.
void slide(Translator& t, const Node& node, std::string_view type, const op::Window& window, Wires others,
           Attribute own, Wire* fill) {
  const Value* x = node.input(kData);
  const Ints order = channels_first(x->rank());
  Wire* image = t.get(x, order);
  Attributes attributes = window_attributes(window);
  attributes.push_back(std::move(own));
  if (std::optional<Attribute> padding = padding_attribute(window, x, node.is_any<op::Pool>())) {
    attributes.push_back(std::move(*padding));
  } else {
    image = pad_image(t, image, window.pad_before, window.pad_after, fill);
  }
  others.insert(others.begin(), image);
  t.define(node.output(), t.add(type, std::move(others), std::move(attributes)), order);
}

/// The average over all of each window, divided by the share of its taps that count.
Value* average_by_shares(Builder& b, const op::Pool& op, Value* x) {
  const op::Window& window = op.window;
  const op::Pool plain{op::PoolFn::kAverage, make_window(window.kernel, window.strides, window.dilations)};
  const auto pool = [&](Value* image, const Shape& before, const Shape& after) {
    return b.apply(plain,
                   {b.apply(op::Pad{joined(joined({0}, before), {0}), joined(joined({0}, after), {0})}, {image})});
  };
  Shape counted = spatial_sizes(x, window);
  Shape before = window.pad_before;
  Shape after = window.pad_after;
  for (size_t axis = 0; axis < op.counted_before.size(); ++axis) {
    counted[axis] = counted[axis] + op.counted_before[axis] + op.counted_after[axis];
    before[axis] = before[axis] - op.counted_before[axis];
    after[axis] = after[axis] - op.counted_after[axis];
  }
  Value* ones = b.full(x->dtype(), joined(joined({1}, counted), {1}), 1);
  return b.div(pool(x, window.pad_before, window.pad_after), pool(ones, before, after));
}

void translate_average(Translator& t, const Node& node, const op::Pool& op) {
  const Shape counted = joined(op.counted_before, op.counted_after);
  const bool counts_all = op.counted_before == op.window.pad_before && op.counted_after == op.window.pad_after;
  const bool counts_none = std::ranges::all_of(counted, [](const Dim& amount) { return amount == 0; });
  if (counts_all || (counts_none && padding_attribute(op.window, node.input(0), true))) {
    return slide(t, node, "AveragePool", op.window, {}, {"count_include_pad", counts_all}, nullptr);
  }
  t.rewrite(node, [&](Builder& b, const Values& in) { return Values{average_by_shares(b, op, in[0])}; });
}

// ---- Recurrent layers ----

Attributes activation_attributes(const std::vector<op::Unary>& activations) {
  std::vector<std::string> names;
  std::vector<float> alphas;
  std::vector<float> betas;
  const auto add = [&](const char* name, std::optional<float> alpha = {}, std::optional<float> beta = {}) {
    names.emplace_back(name);
    if (alpha) alphas.push_back(*alpha);
    if (beta) betas.push_back(*beta);
  };
  for (const op::Unary& f : activations) {
    switch (f.fn) {
      case UnaryFn::kIdentity: add("Affine", 1, 0); break;
      case UnaryFn::kTanh: add("Tanh"); break;
      case UnaryFn::kSigmoid: add("Sigmoid"); break;
      case UnaryFn::kSoftplus: add("Softplus"); break;
      case UnaryFn::kLeakyRelu: add("LeakyRelu", f.a); break;
      case UnaryFn::kElu: add("Elu", f.a); break;
      case UnaryFn::kHardSigmoid: add("HardSigmoid", f.a, f.b); break;
      default:
        if (f != op::kRelu) throw unsupported("ONNX's recurrent layers do not have the activation {}", name(f.fn));
        add("Relu");
    }
  }
  Attributes attributes{{"activations", names}};
  if (!alphas.empty()) attributes.push_back({"activation_alpha", alphas});
  if (!betas.empty()) attributes.push_back({"activation_beta", betas});
  return attributes;
}

}  // namespace

void translate(Translator& t, const Node& node, const op::MatMul& op) {
  if (split_epilogue(t, node, op)) return;
  const Value* weights = node.input(kWeights);
  Wire* x = t.get(node.input(kData));
  Wire* bias = t.get(node.input(kBias));
  if (node.output()->rank() == 2 && is_float(weights->dtype()) && (bias != nullptr || op.transpose_b)) {
    return t.define(node.output(), t.add("Gemm", {x, t.get(weights), bias}, {{"transB", op.transpose_b}}));
  }
  const Node* source = weights->producer();
  const bool is_coded = op.transpose_b && weights->rank() == 2 && source != nullptr && source->is_any<op::Dequantize>();
  Wire* y =
      t.add("MatMul", {x, is_coded ? dequantize_transposed(t, *source) : right_operand(t, weights, op.transpose_b)});
  t.define(node.output(), bias != nullptr ? t.add("Add", {y, bias}) : y);
}

void translate(Translator& t, const Node& node, const op::Conv& op) {
  if (const DType dtype = node.output()->dtype(); !is_float(dtype)) return compute_as(t, node, dtype, DType::kF64);
  if (split_epilogue(t, node, op)) return;
  slide(t, node, "Conv", op.window, {t.get(node.input(kWeights)), t.get(node.input(kBias))}, {"group", op.groups},
        nullptr);
}

void translate(Translator& t, const Node& node, const op::ConvTranspose& op) {
  if (const DType dtype = node.output()->dtype(); !is_float(dtype)) return compute_as(t, node, dtype, DType::kF64);
  if (split_epilogue(t, node, op)) return;
  const op::Window& window = op.window;
  const Ints order = channels_first(node.output()->rank());
  Attributes attributes = window_attributes(window);
  attributes.push_back({"group", op.groups});
  Wires inputs{t.get(node.input(kData), order), t.get(node.input(kWeights))};

  // The attributes can cut any fixed amount, and lengthen the end by less than a stride.
  Shape cut = joined(window.pad_before, window.pad_after);
  Shape added;
  bool fits = is_static(cut);
  for (size_t axis = 0; fits && axis < window.kernel.size(); ++axis) {
    added.push_back(max(-window.pad_after[axis], 0));
    cut[window.kernel.size() + axis] = max(window.pad_after[axis], 0);
    fits = cut[axis].value() >= 0 && added.back().value() < window.strides[axis];
  }
  if (fits) {
    inputs.push_back(t.get(node.input(kBias)));
    attributes.insert(attributes.end(), {{"pads", to_ints(cut)}, {"output_padding", to_ints(added)}});
    return t.define(node.output(), t.add("ConvTranspose", inputs, attributes), order);
  }
  const auto negated = [](Shape amounts) {
    for (Dim& amount : amounts) amount = -amount;
    return amounts;
  };
  Wire* whole = t.add("ConvTranspose", inputs, attributes);
  Wire* y = pad_image(t, whole, negated(window.pad_before), negated(window.pad_after), nullptr);
  if (const Value* bias = node.input(kBias)) y = t.add("Add", {y, t.get_broadcast(bias, order)});
  t.define(node.output(), y, order);
}

void translate(Translator& t, const Node& node, const op::Quantized& op) {
  if (op.to != DType::kI32) return decompose(t, node);
  const std::vector<Coded> coded = coded_operands(op, node.inputs());
  const auto is_one_number = [](const Value* zero) { return zero == nullptr || product(zero->shape()) == 1; };
  const auto flat = [&](const Value* zero) -> Wire* {
    if (zero == nullptr) return nullptr;
    return t.reshape(t.get(zero), zero->shape(), is_one_number(zero) ? Shape() : Shape{product(zero->shape())});
  };
  const Coded& x = coded[kData];
  const Coded& w = coded[kWeights];
  if (const auto* conv = std::get_if<op::Conv>(&op.op)) {
    const bool by_filter = is_one_number(w.zero_point) || (w.zero_point->rank() == w.values->rank() &&
                                                           w.zero_point->size(0) == product(w.zero_point->shape()));
    if (!is_one_number(x.zero_point) || !by_filter) return decompose(t, node);
    Wire* zero = flat(x.zero_point);
    return slide(t, node, "ConvInteger", conv->window, {t.get(w.values), zero, flat(w.zero_point)},
                 {"group", conv->groups}, zero);
  }
  if (!is_one_number(x.zero_point) || !is_one_number(w.zero_point)) return decompose(t, node);
  Wire* weights = right_operand(t, w.values, std::get<op::MatMul>(op.op).transpose_b);
  t.define(node.output(), t.add("MatMulInteger", {t.get(x.values), weights, flat(x.zero_point), flat(w.zero_point)}));
}

void translate(Translator& t, const Node& node, const op::Pool& op) {
  if (op.fn == op::PoolFn::kAverage) return translate_average(t, node, op);
  const DType dtype = node.output()->dtype();
  if (!is_float(dtype)) return compute_as(t, node, dtype, DType::kF64);
  slide(t, node, "MaxPool", op.window, {}, {"ceil_mode", 0}, t.scalar(dtype, -std::numeric_limits<double>::infinity()));
}

void translate(Translator& t, const Node& node, const op::Recurrent& op) {
  enum Input { kX, kW, kR, kBiases, kLengths, kH0, kC0, kPeepholes };
  Attributes attributes = activation_attributes(op.activations);
  attributes.push_back({"hidden_size", node.input(kR)->size(2).value()});
  attributes.push_back({"direction", op.direction == op::Direction::kBoth ? "bidirectional" : name(op.direction)});
  if (op.clip > 0) attributes.push_back({"clip", op.clip});
  if (op.cell == op::Cell::kGru) attributes.push_back({"linear_before_reset", op.reset_after});
  if (op.cell == op::Cell::kLstm) attributes.push_back({"input_forget", op.couple_forget});

  Wires inputs;
  for (const Value* x : node.inputs()) inputs.push_back(t.get(x));
  for (const Input stacked : {kBiases, kPeepholes}) {
    const Value* x = node.input(stacked);
    if (x != nullptr) inputs[stacked] = t.reshape(inputs[stacked], x->shape(), {x->size(0), x->size(1) * x->size(2)});
  }
  const Value* lengths = node.input(kLengths);
  if (lengths != nullptr) inputs[kLengths] = t.cast(inputs[kLengths], lengths->dtype(), DType::kI32);

  const std::string_view type = op.cell == op::Cell::kLstm ? "LSTM" : op.cell == op::Cell::kGru ? "GRU" : "RNN";
  const Wires outputs = t.add_all(node.outputs().size(), type, inputs, attributes);
  t.define(node.output(), outputs[0], {0, 2, 1, 3});
  for (size_t i = 1; i < outputs.size(); ++i) {
    Wire* state = outputs[i];
    // After an empty sequence, ONNX Runtime's state is 0 and not the initial one.
    if (const Value* initial = node.input(kH0 + i - 1); initial != nullptr && lengths != nullptr) {
      Wire* column = t.reshape(t.get(lengths), lengths->shape(), {lengths->size(0), 1});
      state = t.add("Where", {t.add("Equal", {column, t.scalar(lengths->dtype(), 0)}), t.get(initial), state});
    }
    t.define(node.output(i), state);
  }
}

}  // namespace stretto::onnx::exporter
