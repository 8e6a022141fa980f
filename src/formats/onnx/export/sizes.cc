#include "formats/onnx/export/sizes.h"

#include "base/error.h"
#include "base/text.h"
#include "ir/polynomial.h"

namespace stretto::onnx::exporter {
namespace {

/// A symbol is the same whether or not it may be negative, and its name may read like a formula.
std::string key_of(const Dim& size) {
  return size.symbol_name() != nullptr ? '$' + *size.symbol_name() : to_string(size);
}

}  // namespace

Wire* SizeWires::vector(const Shape& sizes) {
  Wire*& known = known_[to_string(sizes)];
  if (known == nullptr) known = concatenate(sizes);
  return known;
}

Wire* SizeWires::concatenate(const Shape& sizes) {
  Wires parts;
  Ints fixed;
  for (const Dim& size : sizes) {
    if (size.is_constant()) {
      fixed.push_back(size.value());
      continue;
    }
    if (!fixed.empty()) parts.push_back(network_->integers(std::exchange(fixed, {})));
    parts.push_back(element(size));
  }
  if (!fixed.empty() || parts.empty()) parts.push_back(network_->integers(fixed));
  return parts.size() == 1 ? parts[0] : network_->add("Concat", parts, {{"axis", 0}});
}

Wire* SizeWires::scalar(const Dim& size) {
  if (size.is_constant()) return network_->constant(Tensor::of(DType::kI64, {}, Ints{size.value()}));
  return network_->add("Squeeze", {element(size), network_->integers({0})});
}

bool SizeWires::knows(const Dim& size) const { return size.is_constant() || known_.contains(key_of(size)); }

void SizeWires::learn(Wire* tensor, const Shape& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!knows(shape[axis])) set(shape[axis], measure(tensor, axis));
  }
}

void SizeWires::set(const Dim& size, Wire* value) { known_[key_of(size)] = value; }

Wire* SizeWires::measure(Wire* tensor, int64_t axis) {
  return network_->add("Shape", {tensor}, {{"start", axis}, {"end", axis + 1}});
}

Wire* SizeWires::element(const Dim& size) {
  if (size.is_constant()) return network_->integers({size.value()});
  const std::string key = key_of(size);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  const Atom* atom = Polynomial::lone_atom(size);
  Wire* value = atom != nullptr ? function(*atom) : sum_of_terms(size);
  return known_[key] = value;
}

Wire* SizeWires::sum_of_terms(const Dim& size) {
  Wire* sum = nullptr;
  for (const Term& term : Polynomial::all_terms(size)) {
    Wire* value = term.coefficient != 1 || term.factors.empty() ? element(term.coefficient) : nullptr;
    for (const auto& atom : term.factors) {
      Wire* factor = element(Polynomial::from({Term{1, {atom}}}));
      value = value != nullptr ? network_->add("Mul", {factor, value}) : factor;
    }
    sum = sum != nullptr ? network_->add("Add", {sum, value}) : value;
  }
  return sum;
}

Wire* SizeWires::function(const Atom& atom) {
  if (atom.arguments.empty()) throw internal_error("no tensor tells the size {}", quote(atom.name));
  Wire* a = element(atom.arguments[0]);
  Wire* b = element(atom.arguments[1]);
  switch (atom.kind) {
    case Atom::Kind::kMin: return network_->add("Min", {a, b});
    case Atom::Kind::kMax: return network_->add("Max", {a, b});
    case Atom::Kind::kBroadcast: return network_->add("Where", {network_->add("Equal", {a, element(1)}), b, a});
    default: break;
  }
  // Div rounds towards 0, and Mod has the sign of the divisor.
  const bool natural = provably_at_most(0, atom.arguments[0]) && provably_at_most(0, atom.arguments[1]);
  return network_->add("Div", {natural ? a : network_->add("Sub", {a, network_->add("Mod", {a, b})}), b});
}

}  // namespace stretto::onnx::exporter
