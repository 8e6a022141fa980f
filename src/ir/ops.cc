#include "ir/ops.h"

#include "base/overloaded.h"

namespace stretto {
namespace {

template <typename T, typename Visit>
void for_each_dim(T& field, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Dim>) {
    visit(field);
  } else if constexpr (std::is_same_v<Plain, Type>) {
    for_each_dim(field.shape, visit);
  } else if constexpr (std::is_same_v<Plain, Shape> || std::is_same_v<Plain, std::vector<Type>> ||
                       std::is_same_v<Plain, std::vector<op::PriorBoxes>>) {
    for (auto& item : field) for_each_dim(item, visit);
  } else if constexpr (std::is_same_v<Plain, op::Quantized>) {
    std::visit([&](auto& inner) { for_each_dim(inner, visit); }, field.op);
  } else if constexpr (HasFields<Plain>) {
    std::apply([&](auto&... member) { (for_each_dim(member, visit), ...); }, field.fields());
  }
}

}  // namespace

Op::Op() = default;
Op::Op(const Op& other) = default;
Op::Op(Op&& other) noexcept = default;
Op& Op::operator=(const Op& other) = default;
Op& Op::operator=(Op&& other) noexcept = default;
Op::~Op() = default;

std::string enumerator_name(std::string_view enumerator) {
  std::string text;
  for (const char c : enumerator.substr(enumerator.empty() ? 0 : 1)) {
    const bool capital = c >= 'A' && c <= 'Z';
    if (capital && !text.empty()) text += '_';
    text += capital ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return text;
}

Op inner_op(const op::Quantized& quantized) {
  return std::visit([](const auto& inner) { return Op(inner); }, quantized.op);
}

std::string name(const Op& op) {
  return std::visit(Overloaded{[](const op::Unary& unary) { return name(unary.fn); },
                               [](const op::Binary& binary) { return name(binary.fn); },
                               [](const op::Quantized& quantized) { return "quantized_" + name(inner_op(quantized)); },
                               []<typename T>(const T&) { return std::string(T::kName); }},
                    op);
}

bool is_dynamic(const Op& op) { return std::holds_alternative<op::ReadSizes>(op) || results_of(op) != nullptr; }

const op::Results* results_of(const Op& op) {
  return std::visit(
      [](const auto& attributes) -> const op::Results* {
        if constexpr (requires { attributes.results; }) return &attributes.results;
        return nullptr;
      },
      op);
}

std::span<const std::string> defined_symbols(const Op& op) {
  if (const auto* read = std::get_if<op::ReadSizes>(&op)) return read->symbols;
  if (const op::Results* results = results_of(op)) return results->symbols;
  return {};
}

std::vector<Graph*> subgraphs(const Op& op) {
  if (const auto* branch = std::get_if<op::If>(&op)) return {branch->then_branch.get(), branch->else_branch.get()};
  if (const auto* loop = std::get_if<op::Loop>(&op)) return {loop->body.get()};
  return {};
}

void collect_symbols(const Op& op, SymbolSet& symbols) {
  const auto collect = [&](const Dim& dim) { dim.collect_symbols(symbols); };
  std::visit([&](const auto& attributes) { for_each_dim(attributes, collect); }, op);
}

Op bind(Op op, const Bindings& bindings) {
  const auto settle = [&](Dim& dim) { dim = dim.evaluate(bindings); };
  std::visit([&](auto& attributes) { for_each_dim(attributes, settle); }, op);
  return op;
}

}  // namespace stretto
