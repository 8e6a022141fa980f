#include "ir/verifier.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "ir/shape_rules.h"

namespace stretto {
namespace {

/// A run reads each symbol off an output.
void check_symbols_stand_alone(const op::Results& results) {
  SymbolSet alone;
  for (const Type& type : results.types) {
    for (const Dim& size : type.shape) {
      if (const std::string* symbol = size.symbol_name()) alone.insert(*symbol);
    }
  }
  for (const std::string& symbol : results.symbols) {
    if (!alone.contains(symbol)) throw internal_error("no result has the size {}", quote(symbol));
  }
}

class Verifier {
 public:
  explicit Verifier(SymbolSet outer) : symbols_(std::move(outer)) {}

  void check(const Graph& graph) {
    check_inputs(graph);
    for (const Node& node : graph.nodes()) {
      try {
        check(node);
      } catch (const Error& error) {
        throw internal_error("{}: {}", name(node.op()), error.what()).within(describe(node.origin()));
      }
    }
    for (const Value* output : graph.outputs()) ++uses_of(output, "an output of the graph").outputs;
    for (auto& [value, uses] : uses_) {
      std::vector<const Node*> listed(value->users().begin(), value->users().end());
      std::ranges::sort(listed);
      std::ranges::sort(uses.nodes);
      if (listed != uses.nodes || value->use_count() != listed.size() + uses.outputs) {
        throw internal_error("a value of type {} lists the wrong users", describe(value->type()));
      }
    }
  }

 private:
  struct Uses {
    std::vector<const Node*> nodes;
    size_t outputs = 0;
  };

  Uses& uses_of(const Value* value, std::string_view what) {
    const auto found = uses_.find(value);
    if (found == uses_.end()) throw internal_error("{} is used before it is defined", what);
    return found->second;
  }

  void expect_defined(const Shape& sizes, SymbolSet mentioned = {}) const {
    for (const Dim& size : sizes) size.collect_symbols(mentioned);
    for (const std::string& symbol : mentioned) {
      if (!symbols_.contains(symbol)) throw internal_error("the size {} is used before it is defined", quote(symbol));
    }
  }

  void check_inputs(const Graph& graph) {
    for (const Value* input : graph.inputs()) {
      uses_[input] = {};
      for (const Dim& size : input->shape()) {
        if (const std::string* symbol = size.symbol_name()) symbols_.insert(*symbol);
      }
    }
    for (const Value* input : graph.inputs()) expect_defined(input->shape());
  }

  void check(const Node& node) {
    for (const Value* input : node.inputs()) {
      if (input != nullptr) uses_of(input, "an operand").nodes.push_back(&node);
    }
    for (const Graph* subgraph : subgraphs(node.op())) Verifier(symbols_).check(*subgraph);
    for (const std::string& symbol : defined_symbols(node.op())) {
      if (!symbols_.insert(symbol).second) throw internal_error("the size {} is defined twice", quote(symbol));
    }
    if (const op::Results* results = results_of(node.op())) check_symbols_stand_alone(*results);
    SymbolSet mentioned;
    collect_symbols(node.op(), mentioned);
    expect_defined({}, std::move(mentioned));

    const std::vector<Type> types = infer_types(node.op(), node.inputs());
    if (types.size() != node.outputs().size()) throw internal_error("the number of results is wrong");
    for (size_t i = 0; i < types.size(); ++i) {
      const Value* output = node.output(i);
      // A rewrite may leave an operand's size spelled in another way, so only a provable difference is a fault.
      if (output->dtype() != types[i].dtype || provably_different(output->shape(), types[i].shape)) {
        throw internal_error("a result is {}, but should be {}", describe(output->type()), describe(types[i]));
      }
      expect_defined(output->shape());
      uses_[output] = {};
    }
  }

  SymbolSet symbols_;
  std::unordered_map<const Value*, Uses> uses_;
};

}  // namespace

void verify(const Graph& graph) { Verifier({}).check(graph); }

}  // namespace stretto
