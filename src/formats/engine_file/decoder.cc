#include "formats/engine_file/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stretto::engine_file {
namespace {

// For each byte of the index. Real files share only names, and stay far below.
constexpr size_t kElementsAllowed = 64;

Error unknown(std::string_view what, std::string_view word) {
  return unsupported("the {} {} is unknown here; a later version of Stretto may have saved it", what, quote(word));
}

DType dtype_named(std::string_view word) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name(static_cast<DType>(i)) == word) return static_cast<DType>(i);
  }
  throw unknown("element type", word);
}

/// What a pointer or an optional holds.
decltype(auto) expect(const auto& field, std::string_view what) {
  if (!field) throw invalid("an attribute should be {}", what);
  return *field;
}

/// Reads operators by the names of their fields. One that the file lacks keeps its default.
class Attributes {
 public:
  explicit Attributes(Decoder& from) : from_(from) {}

  Op decode(const fb::Item& item) {
    Op op;
    read(item, op);
    return op;
  }

 private:
  std::string word(const fb::Item& item) { return from_.text(&expect(item.text(), "text")); }

  template <std::integral T>
  static void read(const fb::Item& item, T& value) {
    value = static_cast<T>(expect(item.integer(), "an integer"));
  }
  template <std::floating_point T>
  static void read(const fb::Item& item, T& value) {
    value = static_cast<T>(expect(item.real(), "a real number"));
  }
  void read(const fb::Item& item, std::string& text) { text = word(item); }
  void read(const fb::Item& item, DType& dtype) { dtype = dtype_named(word(item)); }
  void read(const fb::Item& item, Dim& dim) { dim = from_.size(expect(item.size(), "a size")); }
  void read(const fb::Item& item, Type& type) { type = from_.type(expect(item.type(), "a type")); }
  void read(const fb::Item& item, Tensor& tensor) { tensor = from_.tensor(expect(item.tensor(), "a tensor")); }

  void read(const fb::Item& item, std::shared_ptr<Graph>& graph) {
    graph = std::make_shared<Graph>(from_.graph(expect(item.graph(), "a graph")));
  }
  static void read(const fb::Item& /*item*/, std::shared_ptr<const CustomOperator>& /*kernel*/) {
    throw unsupported("a custom operator cannot be read from an engine file");
  }

  template <NamedEnum Enum>
  void read(const fb::Item& item, Enum& value) {
    const std::string wanted = word(item);
    for (int i = 0;; ++i) {
      value = static_cast<Enum>(i);
      if (name(value).empty()) throw unknown("choice", wanted);
      if (name(value) == wanted) return;
    }
  }

  template <typename T>
  void read(const fb::Item& item, std::vector<T>& values) {
    values.clear();
    for (const fb::Item* element : expect(item.items(), "a list")) read(*element, values.emplace_back());
  }

  template <typename... Kinds>
  void read(const fb::Item& item, std::variant<Kinds...>& choice) {
    const std::string kind = word(item);
    const bool known = ((kind == Kinds::kName && (read(item, choice.template emplace<Kinds>()), true)) || ...);
    if (!known) throw unknown("operator", kind);
  }

  template <HasFields T>
  void read(const fb::Item& item, T& object) {
    for (const fb::Item* stored : expect(item.items(), "a struct")) {
      const std::string wanted = from_.text(stored->name());
      bool known = false;
      for_each_field(object, [&](std::string_view field, auto& value) {
        if (field != wanted) return;
        read(*stored, value);
        known = true;
      });
      if (!known) throw unknown("attribute", wanted);
    }
  }

  Decoder& from_;
};

Value* value_at(const Values& values, int32_t number) {
  if (number < 0 || number >= std::ssize(values)) throw invalid("value {} is used before it is defined", number);
  return values[number];
}

}  // namespace

Decoder::Decoder(const Container& file, const List<fb::Size>& sizes, const Bindings& fixed)
    : weights_(file.weights), budget_(file.index.size() * kElementsAllowed) {
  for (const fb::Size* entry : sizes) sizes_.push_back(evaluate(*entry, fixed));
}

void Decoder::spend(size_t elements) {
  if (elements > budget_) throw over_limit("the engine file describes far more than its size could hold");
  budget_ -= elements;
}

std::string Decoder::text(const flatbuffers::String* text) {
  if (text == nullptr) return "";
  spend(text->size());
  return text->str();
}

const Dim& Decoder::size(uint32_t position) const {
  if (position >= sizes_.size()) throw invalid("size {} is used before it is defined", position);
  return sizes_[position];
}

Dim Decoder::evaluate(const fb::Size& entry, const Bindings& fixed) {
  using enum fb::SizeKind;
  switch (entry.kind()) {
    case Constant: return entry.value();
    case Symbol:
    case Integer: {
      std::string symbol = text(entry.name());
      if (const auto found = fixed.find(symbol); found != fixed.end()) return found->second;
      return entry.kind() == Symbol ? Dim::symbol(std::move(symbol)) : Dim::integer(std::move(symbol));
    }
    case Sum: return size(entry.left()) + size(entry.right());
    case Product: return size(entry.left()) * size(entry.right());
    case FloorDiv: return floor_div(size(entry.left()), size(entry.right()));
    case Min: return min(size(entry.left()), size(entry.right()));
    case Max: return max(size(entry.left()), size(entry.right()));
    case Broadcast: return broadcast(size(entry.left()), size(entry.right()));
  }
  throw unknown("kind of size", std::to_string(static_cast<int>(entry.kind())));
}

Type Decoder::type(const fb::Type& type) {
  Type made{dtype_named(text(type.dtype())), {}};
  if (type.sizes() == nullptr) return made;
  spend(type.sizes()->size());
  for (const uint32_t position : *type.sizes()) made.shape.push_back(size(position));
  return made;
}

Tensor Decoder::tensor(const fb::Tensor& tensor) {
  const DType dtype = dtype_named(text(tensor.dtype()));
  spend(tensor.shape()->size());
  // The verifier aligns a vector to four bytes only.
  Ints shape(tensor.shape()->size());
  std::copy_n(tensor.shape()->Data(), shape.size() * sizeof(int64_t), reinterpret_cast<uint8_t*>(shape.data()));
  const Blob bytes = weights_.slice(tensor.offset(), byte_size(dtype, shape));
  if (dtype == DType::kBool && std::ranges::any_of(bytes.bytes(), [](std::byte x) { return x > std::byte{1}; })) {
    throw invalid("a boolean is neither 0 nor 1");
  }
  return {dtype, std::move(shape), bytes};
}

void Decoder::add_node(const fb::Node& node, Graph& graph, Values& values) {
  const Origin origin{text(node.name()), text(node.kind())};
  try {
    spend(node.inputs()->size());
    Values inputs;
    for (const int32_t number : *node.inputs()) inputs.push_back(number == -1 ? nullptr : value_at(values, number));
    const Values& outputs = graph.add_node(Attributes(*this).decode(*node.op()), std::move(inputs), origin).outputs();
    values.insert(values.end(), outputs.begin(), outputs.end());
  } catch (const Error& error) {
    throw error.within(describe(origin));
  }
}

Graph Decoder::graph(const fb::Graph& graph) {
  Graph made;
  Values values;
  for (const fb::Input* input : *graph.inputs()) {
    values.push_back(made.add_input(text(input->name()), type(*input->type())));
  }
  for (const fb::Node* node : *graph.nodes()) add_node(*node, made, values);
  for (const fb::NamedValue* output : *graph.outputs()) {
    made.add_output(text(output->name()), value_at(values, output->value()));
  }
  for (const fb::NamedValue* label : *graph.labels()) {
    Graph::name_value(value_at(values, label->value()), text(label->name()));
  }
  return made;
}

}  // namespace stretto::engine_file
