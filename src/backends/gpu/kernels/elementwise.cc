// Elementwise operators and their chains: one thread computes one pack of the result, and nothing between is stored.
#include <algorithm>

#include "backends/gpu/kernels/formulas.h"
#include "backends/gpu/kernels/kernels.h"
#include "ir/scalar_math.h"

namespace stretto::gpu {
namespace {

constexpr size_t kMaxInputs = 8;

/// Statements that turn the widened operands v0, v1, ... of one lane into `result`.
struct Formula {
  std::string definitions;
  std::string statements;
  std::vector<op::Unary> attributes;  ///< Those of the i-th are a.attribute[2 * i] and the next.
  bool checks_divisor = false;
};

bool repeats_along_rows(const Value& x) { return x.rank() == 0 || x.size(-1) == 1; }

/// Floats go in packs where each operand's rows are whole packs, or one element that is repeated.
int64_t choose_lanes(const Node& node) {
  const Value& y = *node.output();
  if (!(is_float(y.dtype()) || node.is_any<op::Quantize>()) || y.rank() == 0) return 1;
  DType widest = y.dtype();
  Shape rows{y.size(-1)};
  for (const Value* x : node.inputs()) {
    if (size_of(x->dtype()) > size_of(widest)) widest = x->dtype();
    if (!repeats_along_rows(*x)) rows.push_back(x->size(-1));
  }
  return lanes_for(widest, rows);
}

Source make_source(const Node& node, const Formula& formula, int64_t lanes) {
  Source source{define_element(node.output()->dtype(), lanes) + define_walk(node.output()->rank())};
  source.arguments = "int count;";
  std::string loads;
  std::string operands;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Value& x = *node.input(i);
    const int64_t width = repeats_along_rows(x) ? 1 : lanes;
    source.definitions += define_element(x.dtype(), width, std::to_string(i));
    source.buffers += fmt::format("const Pack{0}* x{0}, ", i);
    source.arguments += fmt::format(" Walk walk{};", i);
    loads += fmt::format("  const Pack{0} p{0} = x{0}[offset_in(a.walk{0}, item)];\n", i);
    operands += fmt::format("    const Wide{0} v{0} = widen{0}(p{0}.lane[{1}]);\n", i, width > 1 ? "l" : "0");
  }
  source.definitions += formula.definitions;
  source.buffers += formula.checks_divisor ? "Pack* y, long* fault" : "Pack* y";
  if (!formula.attributes.empty())
    source.arguments += fmt::format(" float attribute[{}];", 2 * formula.attributes.size());
  source.body = fmt::format(R"(  const int item = ITEM;
  if (item >= a.count) return;
{}  Pack out;
  UNROLL for (int l = 0; l < LANES; ++l) {{
{}    Wide result;
    {}
    out.lane[l] = narrow(result);
  }}
  y[item] = out;
)",
                            loads, operands, formula.statements);
  return source;
}

Kernel make_kernel(const Node& node, const Formula& formula, const Target& target) {
  const int64_t lanes = choose_lanes(node);
  const Routine routine(target.gpu, make_source(node, formula, lanes));
  return {[routine, lanes, attributes = formula.attributes, checks = formula.checks_divisor](const Site& site) {
    const Ints shape = in_packs(site.outputs[0].shape(), lanes);
    Words words;
    words.ints({product(shape)});
    for (const Tensor& x : site.inputs) {
      const bool repeats = x.rank() == 0 || x.shape().back() == 1;
      words.walk(std::ssize(shape), shape, broadcast_strides(in_packs(x.shape(), repeats ? 1 : lanes), shape.size()));
    }
    for (const op::Unary& unary : attributes) words.attributes(unary);
    std::function<Error(const Fault&)> explain;
    if (checks) explain = [](const Fault&) { return scalar::division_error(); };
    return call_of("elementwise", routine.over(product(shape), std::move(words)), site.inputs.size(), explain);
  }};
}

Formula chain_formula(const op::Chain& chain, size_t input_count, DType dtype) {
  Formula formula;
  size_t next = input_count;
  for (const op::Chain::Step& step : chain.steps) {
    const std::string function = fmt::format("step{}", next);
    std::string rest;
    if (const auto* unary = std::get_if<op::Unary>(&step.op)) {
      const size_t first = 2 * formula.attributes.size();
      formula.definitions += define_unary(function, unary->fn, dtype);
      formula.attributes.push_back(*unary);
      rest = fmt::format("a.attribute[{}], a.attribute[{}]", first, first + 1);
    } else {
      formula.definitions += define_binary(function, std::get<op::Binary>(step.op).fn, dtype);
      rest = fmt::format("v{}", step.operands[1]);
    }
    formula.statements += fmt::format("const Wide0 v{} = {}(v{}, {});\n    ", next++, function, step.operands[0], rest);
  }
  formula.statements += fmt::format("result = v{};", next - 1);
  return formula;
}

/// By the rules of `convert`.
std::string_view conversion(DType from, DType to) {
  if (to == DType::kBool) return "result = v0 != 0;";
  if (!is_float(from) || is_float(to)) return "result = (Wide)v0;";
  if (to == DType::kU64) {
    return "result = v0 != v0 ? 0 : v0 >= 0x1p64f ? ~0UL : v0 <= -0x1p63f ? 1UL << 63 : v0 < 0 ? (long)v0 : (ulong)v0;";
  }
  return "result = v0 != v0 ? 0 : v0 >= 0x1p63f ? ~0UL >> 1 : v0 <= -0x1p63f ? 1UL << 63 : (ulong)(long)v0;";
}

std::string_view zero_point(const Node& node) { return node.input(2) != nullptr ? "v2" : "0"; }

}  // namespace

MaybeKernel lower(const op::Chain& op, const Node& node, const Target& target) {
  if (node.inputs().size() > kMaxInputs) return std::nullopt;
  return make_kernel(node, chain_formula(op, node.inputs().size(), node.input(0)->dtype()), target);
}

MaybeKernel lower(const op::Unary& op, const Node& node, const Target& target) {
  return make_kernel(node, chain_formula({{{op, {0}}}}, 1, node.input(0)->dtype()), target);
}

MaybeKernel lower(const op::Binary& op, const Node& node, const Target& target) {
  using enum op::BinaryFn;
  const DType dtype = node.input(0)->dtype();
  Formula formula = chain_formula({{{op, {0, 1}}}}, 2, dtype);
  formula.checks_divisor = !is_float(dtype) && (op.fn == kDiv || op.fn == kMod || op.fn == kRem);
  if (formula.checks_divisor) formula.statements += " if (v1 == 0) fault[0] = 1;";
  return make_kernel(node, formula, target);
}

MaybeKernel lower(const op::Select& /*op*/, const Node& node, const Target& target) {
  return make_kernel(node, {.statements = "result = v0 != 0 ? v1 : v2;"}, target);
}

MaybeKernel lower(const op::Cast& op, const Node& node, const Target& target) {
  return make_kernel(node, {.statements = std::string(conversion(node.input(0)->dtype(), op.to))}, target);
}

MaybeKernel lower(const op::Iota& /*op*/, const Node& node, const Target& target) {
  return make_kernel(node, {.statements = "result = item;"}, target);
}

MaybeKernel lower(const op::Quantize& op, const Node& node, const Target& target) {
  const int least = op.to == DType::kI8 ? -128 : 0;
  return make_kernel(node,
                     {.statements = fmt::format("const float steps = rint(v0 / v1) + (int){};\n    "
                                                "result = steps != steps ? 0 : (int)fmin(fmax(steps, {}.0f), {}.0f);",
                                                zero_point(node), least, least + 255)},
                     target);
}

MaybeKernel lower(const op::Dequantize& /*op*/, const Node& node, const Target& target) {
  return make_kernel(node, {.statements = fmt::format("result = (float)((int)v0 - (int){}) * v1;", zero_point(node))},
                     target);
}

}  // namespace stretto::gpu
