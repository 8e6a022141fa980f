#include "formats/engine_file/encoder.h"

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "ir/custom_operator.h"
#include "ir/polynomial.h"

namespace stretto::engine_file {
namespace {

/// An fb::Item but for its name. All that it refers to is in the buffer already.
struct Item {
  ListOffset<fb::Item> items;
  Offset<flatbuffers::String> text;
  flatbuffers::Optional<int64_t> integer;
  flatbuffers::Optional<double> real;
  flatbuffers::Optional<uint32_t> size;
  Offset<fb::Type> type;
  Offset<fb::Tensor> tensor;
  Offset<fb::Graph> graph;
};

/// Writes operators by the names of their fields, so that none needs code of its own.
class Attributes {
 public:
  explicit Attributes(Encoder& to) : to_(to) {}

  Offset<fb::Item> encode(const Op& op) { return add(item(op)); }

 private:
  Offset<fb::Item> add(const Item& x, std::string_view field = {}) {
    return fb::CreateItem(to_.out(), field.empty() ? 0 : to_.text(field), x.items, x.text, x.integer, x.real, x.size,
                          x.type, x.tensor, x.graph);
  }

  static Item item(std::integral auto value) { return {.integer = static_cast<int64_t>(value)}; }
  static Item item(std::floating_point auto value) { return {.real = static_cast<double>(value)}; }
  Item item(NamedEnum auto value) { return item(name(value)); }
  Item item(DType dtype) { return {.text = to_.text(name(dtype))}; }
  Item item(const std::string& text) { return {.text = to_.text(text)}; }
  Item item(const Dim& dim) { return {.size = to_.size(dim)}; }
  Item item(const Type& type) { return {.type = to_.type(type.dtype, &type.shape)}; }
  Item item(const Tensor& tensor) { return {.tensor = to_.tensor(tensor)}; }
  Item item(const std::shared_ptr<Graph>& graph) { return {.graph = to_.graph(*graph)}; }

  static Item item(const std::shared_ptr<const CustomOperator>& kernel) {
    throw unsupported("the operator {} is the caller's own code, which an engine file cannot hold",
                      quote(kernel->name()));
  }

  template <typename T>
  Item item(const std::vector<T>& values) {
    std::vector<Offset<fb::Item>> items;
    for (const T& value : values) items.push_back(add(item(value)));
    return {.items = to_.out().CreateVector(items)};
  }

  template <typename... Kinds>
  Item item(const std::variant<Kinds...>& choice) {
    return std::visit([this](const auto& kind) { return this->item(kind); }, choice);
  }

  /// Fields at their defaults are written too, so that a default may change.
  template <HasFields T>
  Item item(const T& object) {
    std::vector<Offset<fb::Item>> fields;
    for_each_field(object,
                   [&](std::string_view field, const auto& value) { fields.push_back(add(item(value), field)); });
    Item made{.items = to_.out().CreateVector(fields)};
    if constexpr (requires { T::kName; }) made.text = to_.text(T::kName);
    return made;
  }

  Encoder& to_;
};

fb::SizeKind kind_of(const Atom& atom) {
  using enum fb::SizeKind;
  constexpr std::array kInAtomsOrder{Symbol, Integer, FloorDiv, Min, Max, Broadcast};
  return kInAtomsOrder.at(static_cast<size_t>(atom.kind));
}

}  // namespace

uint32_t Encoder::add_size(const SizeKey& key) {
  const auto [entry, is_new] = positions_.emplace(key, sizes_.size());
  if (is_new) {
    const auto& [kind, value, symbol, left, right] = key;
    sizes_.push_back(fb::CreateSize(out_, kind, value, symbol.empty() ? 0 : text(symbol), left, right));
  }
  return entry->second;
}

uint32_t Encoder::factor(const std::shared_ptr<const Atom>& atom) {
  if (const auto found = atoms_.find(atom); found != atoms_.end()) return found->second;
  const uint32_t left = atom->arguments.empty() ? 0 : size(atom->arguments[0]);
  const uint32_t right = atom->arguments.empty() ? 0 : size(atom->arguments[1]);
  return atoms_[atom] = add_size({kind_of(*atom), 0, atom->name, left, right});
}

uint32_t Encoder::size(const Dim& dim) {
  uint32_t sum = constant(Polynomial::constant(dim));
  for (const Term& term : Polynomial::terms(dim)) {
    uint32_t product = constant(term.coefficient);
    for (const auto& atom : term.factors) product = combine(fb::SizeKind::Product, product, factor(atom));
    sum = combine(fb::SizeKind::Sum, sum, product);
  }
  return sum;
}

Offset<fb::Type> Encoder::type(DType dtype, const Shape* shape) {
  const auto encoded = shape != nullptr ? list(*shape, [&](const Dim& dim) { return size(dim); }) : 0;
  return fb::CreateType(out_, text(name(dtype)), encoded);
}

Offset<fb::Tensor> Encoder::tensor(const Tensor& tensor) {
  return fb::CreateTensor(out_, text(name(tensor.dtype())), out_.CreateVector(tensor.shape()), weights_.add(tensor));
}

Offset<fb::Graph> Encoder::graph(const Graph& graph) {
  std::unordered_map<const Value*, int32_t> numbers;
  std::vector<Offset<fb::NamedValue>> labels;
  const auto define = [&](const Value* value) {
    const auto number = static_cast<int32_t>(numbers.size());
    numbers.emplace(value, number);
    if (!value->label().empty()) labels.push_back(fb::CreateNamedValue(out_, text(value->label()), number));
  };
  const auto inputs = list(graph.inputs(), [&](const Value* input) {
    define(input);
    return fb::CreateInput(out_, text(input->name()), type(input->dtype(), &input->shape()));
  });
  const auto nodes = list(graph.nodes(), [&](const Node& node) {
    const auto operands = list(node.inputs(), [&](const Value* x) { return x != nullptr ? numbers.at(x) : -1; });
    for (const Value* output : node.outputs()) define(output);
    try {
      const Origin& origin = node.origin();
      return fb::CreateNode(out_, Attributes(*this).encode(node.op()), operands, text(origin.name), text(origin.kind));
    } catch (const Error& error) {
      throw error.within(describe(node.origin()));
    }
  });
  const auto outputs = list(iota(0, std::ssize(graph.outputs())), [&](int64_t i) {
    return fb::CreateNamedValue(out_, text(graph.output_names()[i]), numbers.at(graph.outputs()[i]));
  });
  return fb::CreateGraph(out_, inputs, nodes, outputs, out_.CreateVector(labels));
}

}  // namespace stretto::engine_file
