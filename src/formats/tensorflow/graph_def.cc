#include "formats/tensorflow/graph_def.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace stretto::tensorflow {
namespace {

using protobuf::Reader;
using Names = std::vector<std::string>;

// No real operation has more outputs.
constexpr size_t kMaxOutputs = 1 << 16;

/// Inside a function, outputs go by name. These are the names of the supported operators that have several.
struct OutputNames {
  std::string_view kind;  ///< Without its version.
  std::string_view names;
};

constexpr auto kOutputNames = std::to_array<OutputNames>({
    {"BlockLSTM", "i cs f o ci co h"},
    {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"FusedBatchNorm", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"GRUBlockCell", "r u c h"},
    {"ListDiff", "out idx"},
    {"LSTMBlockCell", "i cs f o ci co h"},
    {"MaxPoolWithArgmax", "output argmax"},
    {"Merge", "output value_index"},
    {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
    {"SparseFillEmptyRows", "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseReshape", "output_indices output_shape"},
    {"Switch", "output_false output_true"},
    {"TensorArray", "handle flow"},
    {"TensorArrayConcat", "value lengths"},
    {"TensorListConcat", "tensor lengths"},
    {"TensorListPopBack", "output_handle tensor"},
    {"TopK", "values indices"},
    {"Unique", "y idx"},
    {"UniqueWithCounts", "y idx count"},
});

/// Empty for an operator that has one output, or one list of them.
std::vector<std::string_view> output_names(std::string_view kind) {
  const auto* found = std::ranges::find(kOutputNames, kind, &OutputNames::kind);
  if (found == kOutputNames.end() && (kind.ends_with("V2") || kind.ends_with("V3"))) {
    found = std::ranges::find(kOutputNames, kind.substr(0, kind.size() - 2), &OutputNames::kind);
  }
  std::vector<std::string_view> names;
  for (std::string_view rest = found != kOutputNames.end() ? found->names : ""; !rest.empty();) {
    rest.remove_prefix(std::min(names.emplace_back(rest.substr(0, rest.find(' '))).size() + 1, rest.size()));
  }
  return names;
}

/// The first field of OpDef, ArgDef and NameAttrList alike.
std::string parse_name(Reader message) {
  while (message.next()) {
    if (message.field() == 1) return message.text();
  }
  return "";
}

/// An AttrValue, or the list inside one, which numbers its fields the same but for functions.
void parse_attribute(Reader m, Attribute& attribute, bool is_list) {
  enum : uint32_t { kList = 1, kString, kInt, kFloat, kBool, kType, kShape, kTensor, kParameter, kFunction };
  while (m.next()) {
    switch (is_list && m.field() == kParameter ? kFunction : m.field()) {
      case kList: parse_attribute(m.message(), attribute, true); break;
      case kString: attribute.strings.push_back(m.text()); break;
      case kInt:
      case kBool:
      case kType: m.append_to(attribute.integers); break;
      case kFloat: m.append_to(attribute.reals); break;
      case kShape: attribute.shapes.push_back(parse_shape(m.message())); break;
      case kTensor: attribute.tensor = m.bytes(); break;
      case kParameter: attribute.is_parameter = true; break;
      case kFunction: attribute.strings.push_back(parse_name(m.message())); break;
      default: break;
    }
  }
}

enum FunctionField : uint32_t { kSignature = 1, kNode = 3, kResult = 4, kControlResult = 6 };
enum SignatureField : uint32_t { kInputArgument = 2, kOutputArgument = 3 };

Names result_names(const Blob& function) {
  Names names;
  for (Reader m(function); m.next();) {
    if (m.field() != kSignature) continue;
    for (Reader signature = m.message(); signature.next();) {
      if (signature.field() == kOutputArgument) names.push_back(parse_name(signature.message()));
    }
  }
  return names;
}

/// Collects nodes, whose inputs are names that may refer to later ones.
class BodyParser {
 public:
  /// A function is given the library that it lies in, and the main graph null.
  explicit BodyParser(const Library* library) : library_(library) {}

  void add_argument(std::string name) {
    body_.arguments.push_back(body_.add({name, std::string(kArgument)}));
    arguments_.emplace(std::move(name), body_.arguments.back());
    input_names_.emplace_back();
  }

  void add_node(Reader m) {
    enum : uint32_t { kName = 1, kOp = 2, kInput = 3, kAttribute = 5 };
    Operation operation;
    Names& inputs = input_names_.emplace_back();
    auto attributes = std::make_shared<Attributes>();
    while (m.next()) {
      if (m.field() == kName) operation.name = m.text();
      if (m.field() == kOp) operation.kind = m.text();
      if (m.field() == kInput) inputs.push_back(m.text());
      if (m.field() == kAttribute) {
        const auto [key, value] = parse_map_entry(m.message());
        parse_attribute(Reader(value), (*attributes)[key] = {}, false);
      }
    }
    if (operation.kind.empty()) throw invalid("the node {} has no operator", quote(operation.name));
    if (!nodes_.emplace(operation.name, body_.operations.size()).second) {
      throw invalid("two nodes have the name {}", quote(operation.name));
    }
    operation.attributes = std::move(attributes);
    body_.add(std::move(operation));
  }

  /// A result that is marked as a control input is an operation to run.
  Body finish(const Names& results) && {
    for (size_t i = 0; i < input_names_.size(); ++i) {
      auto [inputs, controls] = resolve(input_names_[i]);
      body_.operations[i].inputs = std::move(inputs);
      body_.operations[i].controls = std::move(controls);
    }
    std::tie(body_.results, body_.controls) = resolve(results);
    return std::move(body_);
  }

 private:
  /// A name that nothing defines is a fault only if the outputs need it.
  size_t find_node(std::string_view name) {
    const auto [entry, is_new] = nodes_.emplace(name, body_.operations.size());
    if (is_new) body_.add({entry->first, std::string(kMissing)});
    return entry->second;
  }

  /// In a function, a name is "argument" or "node:output:index".
  Edge find_value(const std::string& name) {
    if (const auto argument = arguments_.find(name); argument != arguments_.end()) return {argument->second};
    const auto [stem, index] = split_tensor_name(name);
    const size_t colon = stem.find(':');
    if (library_ == nullptr || colon == std::string_view::npos) return {find_node(stem), index};
    const size_t node = find_node(stem.substr(0, colon));
    const std::string kind = body_.operations[node].kind;
    const std::string_view output = stem.substr(colon + 1);
    const std::vector<std::string_view> known = output_names(kind);
    const Names names = library_->contains(kind) ? result_names(library_->at(kind)) : Names(known.begin(), known.end());
    if (const auto found = std::ranges::find(names, output); found != names.end()) {
      return {node, static_cast<size_t>(found - names.begin())};
    }
    // Only an operator's own definition orders its outputs. A second name thus becomes an operator that nothing runs.
    if (sole_outputs_.try_emplace(node, output).first->second == output) return {node, index};
    return {body_.add({name, kind + " with several named outputs"})};
  }

  std::pair<Edges, Indices> resolve(const Names& names) {
    Edges inputs;
    Indices controls;
    for (const std::string& name : names) {
      if (!name.starts_with('^')) {
        inputs.push_back(find_value(name));
      } else if (!arguments_.contains(name.substr(1))) {
        controls.push_back(find_node(name.substr(1)));
      }
    }
    return {inputs, controls};
  }

  const Library* library_;
  Body body_;
  std::vector<Names> input_names_;
  std::unordered_map<std::string, size_t> arguments_;
  std::unordered_map<std::string, size_t> nodes_;
  std::unordered_map<size_t, std::string> sole_outputs_;
};

std::string text_of(const Blob& bytes) { return {reinterpret_cast<const char*>(bytes.bytes().data()), bytes.size()}; }

void parse_library(Reader m, Library& library) {
  constexpr uint32_t kFunction = 1;
  while (m.next()) {
    if (m.field() != kFunction) continue;
    for (Reader function = m.message(); function.next();) {
      if (function.field() == kSignature) library[parse_name(function.message())] = m.bytes();
    }
  }
}

}  // namespace

std::pair<std::string, Blob> parse_map_entry(Reader entry) {
  std::pair<std::string, Blob> pair;
  while (entry.next()) {
    if (entry.field() == 1) pair.first = entry.text();
    if (entry.field() == 2) pair.second = entry.bytes();
  }
  return pair;
}

GraphDef parse_graph_def(const Blob& message) {
  enum : uint32_t { kGraphNode = 1, kLibrary = 2, kVersions = 4 };
  constexpr uint32_t kProducer = 1;
  GraphDef graph;
  BodyParser parser(nullptr);
  for (Reader m(message); m.next();) {
    if (m.field() == kGraphNode) parser.add_node(m.message());
    if (m.field() == kLibrary) parse_library(m.message(), graph.library);
    if (m.field() != kVersions) continue;
    for (Reader versions = m.message(); versions.next();) {
      if (versions.field() == kProducer) graph.producer = versions.integer();
    }
  }
  graph.body = std::move(parser).finish({});
  return graph;
}

Body parse_function(const Blob& message, const Library& library) {
  BodyParser parser(&library);
  Names results;
  Names controls;
  std::unordered_map<std::string, std::string> returned;
  for (Reader m(message); m.next();) {
    if (m.field() == kNode) parser.add_node(m.message());
    if (m.field() == kControlResult) controls.push_back('^' + text_of(parse_map_entry(m.message()).second));
    if (m.field() == kResult) {
      const auto [key, value] = parse_map_entry(m.message());
      returned[key] = text_of(value);
    }
    if (m.field() != kSignature) continue;
    for (Reader signature = m.message(); signature.next();) {
      if (signature.field() == kInputArgument) parser.add_argument(parse_name(signature.message()));
      if (signature.field() == kOutputArgument) results.push_back(parse_name(signature.message()));
    }
  }
  for (std::string& result : results) result = returned[result];
  std::ranges::sort(controls);  // A map has no order.
  results.insert(results.end(), controls.begin(), controls.end());
  return std::move(parser).finish(results);
}

std::pair<std::string_view, size_t> split_tensor_name(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  size_t output = 0;
  const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), output);
  if (error != std::errc() || end != name.data() + name.size() || output >= kMaxOutputs) return {name, 0};
  return {name.substr(0, colon), output};
}

size_t output_count(const Operation& operation) {
  const std::string& kind = operation.kind;
  // The rest of these operators' outputs serve training, or repeat what the first one tells.
  if (kind.starts_with("FusedBatchNorm") || kind == "Merge" || kind.find("Concat") != std::string::npos) return 1;
  if (kind == "IdentityN" || kind == "ShapeN" || kind.ends_with("While")) return operation.inputs.size();
  if (const Attribute* types = operation.attribute("Tout"); types != nullptr && operation.attribute("Tin") != nullptr) {
    return types->integers.size();
  }
  for (const std::string_view key : {"num_split", "num", "num_partitions"}) {
    if (const int64_t count = operation.integer(key); count > 0) return std::min<size_t>(count, kMaxOutputs);
  }
  return std::max<size_t>(output_names(kind).size(), 1);
}

}  // namespace stretto::tensorflow
