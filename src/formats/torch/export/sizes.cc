#include "formats/torch/export/sizes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stretto::torch::exported {
namespace {

// The exporter takes every free size to be at least 2, and yet its programs serve 0 and 1.
constexpr int64_t kAssumedLeast = 2;

std::optional<Dim> in_own_symbols(std::string_view formula) {
  return read_formula(formula, [](const std::string& name) {
    return is_identifier(name) ? std::optional(Dim::symbol(name)) : std::nullopt;
  });
}

/// One size of one input.
struct Axis {
  std::string description;
  Dim size;
  std::string formula;
};

using Symbols = std::map<std::string, Dim, std::less<>>;

/// Binds the symbol in a formula such as 32*s + 1, if it has one alone and that is still open.
void solve(const Axis& axis, bool only_lone, Symbols& symbols) {
  const Dim formula = in_own_symbols(axis.formula).value_or(0);
  SymbolSet names;
  formula.collect_symbols(names);
  if (names.size() != 1 || (only_lone && formula.symbol_name() == nullptr)) return;
  const std::string& name = *names.begin();
  const auto at = [&](int64_t value) {
    return read_formula(axis.formula, [&](const std::string&) { return Dim(value); }).value_or(0);
  };
  const Dim slope = at(1) - at(0);
  if (slope != 0 && formula == slope * Dim::symbol(name) + at(0))
    symbols.emplace(name, floor_div(axis.size - at(0), slope));
}

void require_range(Builder& b, const Range& range, const Dim& size, const std::vector<Axis>& axes) {
  const auto axis = std::ranges::find(axes, size, &Axis::size);
  const std::string subject = axis != axes.end() ? axis->description : "the size " + escape(range.formula);
  if (range.least > kAssumedLeast) {
    require_of_inputs(b, 1 - is_less(size, range.least), fmt::format("{} must be at least {}", subject, range.least));
  }
  if (range.greatest < kMaxSize) {
    require_of_inputs(b, 1 - is_less(range.greatest, size),
                      fmt::format("{} must be at most {}", subject, range.greatest));
  }
}

}  // namespace

Port declare_port(const std::string& name, const Declaration& declaration, const Ints* given) {
  Shape shape;
  for (const std::string& formula : declaration.sizes) {
    const std::optional<Dim> size = in_own_symbols(formula);
    if (size && (provably_less(*size, 0) || provably_less(kMaxSize, *size)))
      throw invalid("it has the size {}", to_string(*size));
    const bool is_plain = size && (size->is_constant() || size->symbol_name() != nullptr);
    shape.push_back(is_plain ? *size : Dim::symbol(fmt::format("{}_dim{}", name, shape.size())));
  }
  if (given == nullptr) return {name, dtype_from_code(declaration.dtype), shape};
  Shape fixed = to_shape(*given);
  for (size_t axis = 0; axis < std::min(fixed.size(), shape.size()); ++axis) {
    if (fixed[axis] == -1) fixed[axis] = shape[axis];
  }
  if (provably_different(fixed, shape)) {
    throw invalid_argument("the shape {} is given, but the program was exported for {}; export it with dynamic_shapes",
                           to_string(*given), to_string(shape));
  }
  return {name, dtype_from_code(declaration.dtype), fixed};
}

void require_of_inputs(Builder& b, const Dim& condition, std::string_view complaint) {
  Specialization& given = *b.specialization();
  if (!condition.is_constant() && given.example.empty()) {
    // Inputs that break this get a build of their own, which then has the example to refuse.
    given.assumptions.sizes.push_back({condition, 1});
  } else if (b.assume_constant(condition, complaint) == 0) {
    throw invalid("{}, as the program was exported", complaint);
  }
}

Lookup bind_sizes(Builder& b, const Program& program, const Values& inputs) {
  std::vector<Axis> axes;
  Symbols symbols;
  for (const Value* input : inputs) {
    const std::vector<std::string>& formulas = program.main.declarations.at(input->name()).sizes;
    for (int64_t axis = 0; axis < std::min(input->rank(), std::ssize(formulas)); ++axis) {
      axes.push_back(
          {fmt::format("axis {} of input {}", axis, quote(input->name())), input->size(axis), formulas[axis]});
      symbols.emplace(fmt::format("{}[{}]", input->name(), axis), input->size(axis));
    }
  }
  for (const bool only_lone : {true, false}) {
    for (const Axis& axis : axes) solve(axis, only_lone, symbols);
  }
  Lookup lookup = [symbols](const std::string& name) {
    const auto found = symbols.find(name);
    return found != symbols.end() ? std::optional(found->second) : std::nullopt;
  };
  for (const Axis& axis : axes) {
    const std::optional<Dim> expected = read_formula(axis.formula, lookup);
    if (!expected) continue;
    const std::string formula = to_string(in_own_symbols(axis.formula).value_or(*expected));
    require_of_inputs(b, is_equal(axis.size, *expected), fmt::format("{} must be {}", axis.description, formula));
  }
  for (const Range& range : program.ranges) {
    if (const std::optional<Dim> size = read_formula(range.formula, lookup)) require_range(b, range, *size, axes);
  }
  for (const std::string& guard : program.guards) {
    // That a size is not 1 is noted wherever the exporter works out strides or a broadcast. Neither is fixed here.
    // A remainder that is not 1 is the model's own choice.
    const bool is_incidental = guard.ends_with("!= 1") && guard.find('%') == std::string::npos;
    const std::optional<Dim> holds = is_incidental ? std::nullopt : read_formula(guard, lookup);
    if (holds) require_of_inputs(b, *holds, "the inputs must satisfy " + escape(guard));
  }
  return lookup;
}

}  // namespace stretto::torch::exported
