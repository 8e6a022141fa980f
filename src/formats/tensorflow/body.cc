#include "formats/tensorflow/body.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"

namespace stretto::tensorflow {
namespace {

// Each level of calls puts a few identities around a value.
constexpr int kMaxIdentities = 512;
constexpr int64_t kMaxListLength = 64;

class Extractor {
 public:
  Extractor(const Body& from, Boundary& boundary, const std::function<bool(size_t)>& is_outside)
      : from_(from), boundary_(boundary), is_outside_(is_outside) {
    for (const Edge edge : boundary.arguments) add_argument(edge);
  }

  Body run(const Edges& results, const Indices& controls) && {
    copy_from(needs(results, controls));
    for (size_t i = 0; i < order_.size(); ++i) placed_[order_[i]] = body_.operations.size() + i;
    for (const size_t index : order_) {
      Operation& copy = body_.operations.emplace_back(from_.operations[index]);
      copy.inputs = renumbered(copy.inputs);
      copy.controls = renumbered(copy.controls);
    }
    body_.results = renumbered(results);
    body_.controls = renumbered(controls);
    return std::move(body_);
  }

 private:
  bool is_outside(size_t index) const { return is_outside_ && is_outside_(index); }

  void add_argument(Edge edge) {
    body_.arguments.push_back(edge ? body_.add({from_[edge].name, std::string(kArgument)}) : kNone);
    arguments_.emplace(edge, body_.arguments.back());
    fed_.insert(edge.operation);
  }

  /// The operations to copy for these, the first last. The others join the boundary.
  Indices needs(const Edges& inputs, const Indices& controls) {
    Indices inside;
    for (const size_t control : controls) {
      if (is_outside(control)) {
        boundary_.controls.push_back(control);
      } else if (!fed_.contains(control)) {
        inside.push_back(control);
      }
    }
    for (const Edge edge : inputs) {
      if (!edge || arguments_.contains(edge)) continue;
      if (is_outside(edge.operation)) {
        add_argument(boundary_.arguments.emplace_back(edge));
      } else {
        inside.push_back(edge.operation);
      }
    }
    std::ranges::reverse(inside);
    return inside;
  }

  /// Depth first, with a stack of its own, as a graph may be a chain of any length.
  void copy_from(Indices roots) {
    std::vector<std::pair<size_t, Indices>> path{{kNone, std::move(roots)}};
    while (path.size() > 1 || !path[0].second.empty()) {
      Indices& waiting = path.back().second;
      if (waiting.empty()) {
        order_.push_back(path.back().first);
        path.pop_back();
        continue;
      }
      const size_t next = waiting.back();
      waiting.pop_back();
      const Operation& operation = from_.operations[next];
      if (placed_.emplace(next, kNone).second) path.emplace_back(next, needs(operation.inputs, operation.controls));
    }
  }

  Edges renumbered(Edges edges) const {
    for (Edge& edge : edges) {
      if (!edge) continue;
      const auto argument = arguments_.find(edge);
      edge = argument != arguments_.end() ? Edge{argument->second} : Edge{placed_.at(edge.operation), edge.output};
    }
    return edges;
  }

  Indices renumbered(const Indices& controls) const {
    Indices kept;
    for (const size_t control : controls) {
      if (const auto found = placed_.find(control); found != placed_.end()) kept.push_back(found->second);
    }
    return kept;
  }

  const Body& from_;
  Boundary& boundary_;
  const std::function<bool(size_t)>& is_outside_;
  Body body_;
  std::map<Edge, size_t> arguments_;
  std::unordered_set<size_t> fed_;
  std::unordered_map<size_t, size_t> placed_;
  Indices order_;
};

}  // namespace

const Attribute* Operation::attribute(std::string_view key) const {
  if (!attributes) return nullptr;
  const auto found = attributes->find(key);
  return found != attributes->end() ? &found->second : nullptr;
}

int64_t Operation::integer(std::string_view key, int64_t fallback) const {
  const Attribute* found = attribute(key);
  return found != nullptr && !found->integers.empty() ? found->integers[0] : fallback;
}

std::string_view Operation::text(std::string_view key, std::string_view fallback) const {
  const Attribute* found = attribute(key);
  return found != nullptr && !found->strings.empty() ? std::string_view(found->strings[0]) : fallback;
}

const Operation& Body::operator[](Edge edge) const {
  static const Operation nothing;
  return edge ? operations[edge.operation] : nothing;
}

size_t Body::add(Operation operation) {
  operations.push_back(std::move(operation));
  return operations.size() - 1;
}

size_t Body::argument_of(Edge edge) const {
  if ((*this)[edge].kind != kArgument) return kNone;
  const auto found = std::ranges::find(arguments, edge.operation);
  return found != arguments.end() ? found - arguments.begin() : kNone;
}

void Budget::spend(size_t operations) {
  spent_ += operations;
  check_inlining(static_cast<int64_t>(spent_));
}

void Budget::check_depth(int depth) { check_nesting(depth, "functions, branches and loops"); }

bool is_identity(const Operation& operation) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"Identity", "IdentityN", "RefIdentity", "Snapshot", "StopGradient", "DeepCopy",
                                       "PreventGradient", "PlaceholderWithDefault", "GuaranteeConst", "Print"});
  return std::ranges::count(kKinds, operation.kind) > 0;
}

bool has_effects(const Operation& operation) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"Assign", "Apply", "SparseApply", "Scatter", "StridedSliceAssign", "CountUpTo", "ResourceApply",
       "ResourceSparseApply", "ResourceScatter", "ResourceStridedSliceAssign", "ResourceCountUpTo", "LookupTableImport",
       "LookupTableInsert", "LookupTableRemove"});
  const auto begins_with = [&](std::string_view prefix) { return operation.kind.starts_with(prefix); };
  return (operation.kind != "ScatterNd" && std::ranges::any_of(kPrefixes, begins_with)) ||
         std::ranges::any_of(operation.bodies, [](const Body& body) { return has_effects(body); });
}

bool has_effects(const Body& body) {
  return std::ranges::any_of(body.operations, [](const Operation& operation) { return has_effects(operation); });
}

bool is_resource(std::string_view kind) {
  return kind == "VarHandleOp" || kind == "VariableV2" || kind == "Variable" || kind == "HashTableV2";
}

Edge source(const Body& body, Edge edge) {
  for (int i = 0; i < kMaxIdentities && is_identity(body[edge]); ++i) edge = body[edge].input(edge.output);
  return edge;
}

std::optional<Literal> literal_at(const Body& body, Edge edge) {
  const Operation& operation = body[source(body, edge)];
  const Attribute* value = operation.kind == "Const" ? operation.attribute("value") : nullptr;
  return value != nullptr ? std::optional(parse_literal(value->tensor)) : std::nullopt;
}

std::optional<Ints> integers_at(const Body& body, Edge edge) {
  const std::optional<Literal> literal = literal_at(body, edge);
  if (!literal || !is_integer(find_dtype(literal->type_code).value_or(DType::kF32))) return std::nullopt;
  if (product(literal->shape) > kMaxListLength) return std::nullopt;
  return all_elements(*literal).to_vector<int64_t>();
}

Body extract(const Body& from, const Edges& results, const Indices& controls, Boundary& boundary,
             const std::function<bool(size_t)>& is_outside) {
  return Extractor(from, boundary, is_outside).run(results, controls);
}

Body sorted(const Body& body) {
  Boundary boundary;
  for (const size_t argument : body.arguments) boundary.arguments.push_back({argument});
  return extract(body, body.results, body.controls, boundary);
}

}  // namespace stretto::tensorflow
