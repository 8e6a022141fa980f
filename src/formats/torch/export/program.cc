#include "formats/torch/export/program.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace stretto::torch::exported {
namespace {

using Json = nlohmann::json;

// Each graph within a graph takes eight levels.
constexpr int kMaxDepth = 256;
// The newest major version of the schema; a later one may change what fields mean.
constexpr int64_t kNewestSchema = 8;

/// Puts in quotes the Infinity and NaN that Python writes bare, and bounds the depth for the functions that descend.
std::string standardized(std::string_view text) {
  std::string json;
  json.reserve(text.size());
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    size_t bare = 0;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (!in_string && c == word[0] && text.substr(i).starts_with(word)) bare = word.size();
    }
    if (bare > 0) {
      json += quote(text.substr(i, bare));
      i += bare - 1;
      continue;
    }
    json += c;
    if (in_string && c == '\\' && i + 1 < text.size()) json += text[++i];
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
    if (depth > kMaxDepth) throw over_limit("the program is nested more than {} deep", kMaxDepth);
  }
  return json;
}

Json parse(std::string_view text) { return Json::parse(standardized(text)); }

/// Null where it is absent.
const Json& field(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found != object.end() ? *found : kAbsent;
}

std::string text(const Json& string) { return string.get<std::string>(); }

/// The one member of a union that is set. PyTorch 2.1 writes the others too, as null.
std::pair<std::string, const Json&> member(const Json& choice) {
  for (auto entry = choice.begin(); choice.is_object() && entry != choice.end(); ++entry) {
    if (!entry->is_null()) return {entry.key(), *entry};
  }
  throw invalid("an argument of the program has no value");
}

/// From the schema's numbers to c10's.
int64_t dtype_code_of(const Json& dtype) {
  constexpr auto kIrregular = std::to_array<std::pair<int64_t, int64_t>>(
      {{13, 15}, {29, 24}, {30, 23}, {31, 26}, {32, 25}, {33, 44}, {34, 28}, {35, 29}});
  const auto number = dtype.get<int32_t>();
  for (const auto& [own, code] : kIrregular) {
    if (own == number) return code;
  }
  return int64_t{number} - 1;
}

double real_of(const Json& number) {
  if (!number.is_string()) return number.get<double>();
  const std::string word = text(number);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return word == "Infinity" ? kInfinity : word == "-Infinity" ? -kInfinity : std::numeric_limits<double>::quiet_NaN();
}

Function function_of(const Json& graph);
Argument argument_of(const Json& choice);

Argument argument_of(std::string_view kind, const Json& value) {
  constexpr int64_t kStrided = 7;
  constexpr std::array kMemoryFormats{0, 0, 2, 3, 1};
  if (kind == "as_none") return {};
  if (kind == "as_tensor" || kind == "as_name") return {.name = text(value.is_string() ? value : value.at("name"))};
  if (kind == "as_int") return {value.get<int64_t>()};
  if (kind == "as_float") return {real_of(value)};
  if (kind == "as_bool") return {value.get<bool>()};
  if (kind == "as_string" || kind == "as_operator") return {text(value)};
  if (kind == "as_scalar_type") return {dtype_code_of(value)};
  if (kind == "as_layout") return {value.get<int64_t>() == kStrided ? 0 : 1};
  if (kind == "as_memory_format") return {kMemoryFormats.at(value.get<size_t>() % kMemoryFormats.size())};
  if (kind == "as_device") return {Device{}};
  if (kind == "as_graph") return {.function = std::make_shared<const Function>(function_of(value.at("graph")))};
  if (!value.is_array() && (kind.starts_with("as_sym_") || kind == "as_optional_tensor")) return argument_of(value);
  if (!value.is_array() || !kind.ends_with('s'))
    throw unsupported("the program has an argument of the kind {}", quote(kind));
  const std::string_view element_kind = kind == "as_nested_tensors" ? "as_tensors"
                                        : kind == "as_int_lists"    ? "as_ints"
                                        : kind == "as_float_lists"  ? "as_floats"
                                                                    : kind.substr(0, kind.size() - 1);
  std::vector<Argument> list;
  for (const Json& element : value) list.push_back(argument_of(element_kind, element));
  return {.list = std::move(list)};
}

Argument argument_of(const Json& choice) {
  const auto [kind, value] = member(choice);
  return argument_of(kind, value);
}

std::vector<Argument> arguments_of(const Json& list) {
  std::vector<Argument> arguments;
  for (const Json& choice : list) arguments.push_back(argument_of(choice));
  return arguments;
}

/// "torch.ops.aten.add.Tensor" is "aten::add.Tensor", and "_operator.add" is "_operator::add".
std::string target_of(std::string name) {
  constexpr std::string_view kOperators = "torch.ops.";
  constexpr std::string_view kDefault = ".default";
  if (name.starts_with(kOperators)) name.erase(0, kOperators.size());
  if (name.ends_with(kDefault)) name.resize(name.size() - kDefault.size());
  const size_t dot = name.find('.');
  return dot != std::string::npos ? name.replace(dot, 1, "::") : name;
}

/// The path of the innermost module, whose entry is "key,path,class", or "key:(path,class)" in PyTorch 2.1.
std::string module_of(const Json& metadata) {
  const Json& stack = field(metadata, "nn_module_stack");
  std::string entry = stack.is_string() ? text(stack) : "";
  entry.erase(0, entry.rfind(';') + 1);
  const size_t start = entry.find_first_of(",(") + 1;
  const std::string path = entry.substr(start, entry.rfind(',') - start);
  return path.starts_with("_empty_nn_module_stack") ? "" : path;
}

Statement statement_of(const Json& node) {
  constexpr int kPositional = 1;
  Statement statement{target_of(text(node.at("target"))), {}, arguments_of(node.at("outputs"))};
  // Only an operator with a schema has names for its parameters. Files that do not say how each was given skip some.
  const bool has_schema =
      text(node.at("target")).starts_with("torch.ops.") && !statement.target.starts_with("higher_order::");
  for (const Json& input : node.at("inputs")) {
    const bool is_positional = !has_schema || field(input, "kind") == kPositional;
    statement.inputs.emplace_back(is_positional ? "" : text(input.at("name")), argument_of(input.at("arg")));
  }
  std::vector<std::string> names{module_of(field(node, "metadata"))};
  for (const Argument& output : statement.outputs) collect_names(output, names);
  statement.origin = {names.at(names[0].empty() && names.size() > 1 ? 1 : 0),
                      statement.target.substr(0, statement.target.find('.'))};
  return statement;
}

Declaration declaration_of(const Json& tensor) {
  const Json& meta = tensor.contains("meta") ? tensor.at("meta") : tensor;
  Declaration declaration{dtype_code_of(meta.at("dtype"))};
  for (const Json& size : meta.at("sizes")) {
    const auto [kind, value] = member(size);
    declaration.sizes.push_back(kind == "as_int" ? std::to_string(value.get<int64_t>()) : text(value.at("expr_str")));
  }
  return declaration;
}

Function function_of(const Json& graph) {
  constexpr auto kNumbers = std::to_array<std::pair<const char*, DType>>(
      {{"sym_int_values", DType::kI64}, {"sym_float_values", DType::kF64}, {"sym_bool_values", DType::kBool}});
  Function function{arguments_of(graph.at("inputs")), {}, arguments_of(graph.at("outputs"))};
  for (const Json& node : graph.at("nodes")) function.statements.push_back(statement_of(node));
  for (const auto& entry : graph.at("tensor_values").items())
    function.declarations[entry.key()] = declaration_of(entry.value());
  for (const auto& [key, dtype] : kNumbers) {
    for (const auto& entry : field(graph, key).items())
      function.declarations[entry.key()] = {dtype_code(dtype), {}, true};
  }
  return function;
}

// ---- The signature ----

void note_update(Program& program, const std::string& path, const std::string& output) {
  for (auto& [input, weight] : program.weights) {
    if (weight.path == path) weight.updated = output;
  }
}

/// Returns the user's outputs.
std::vector<Argument> read_specs(const Json& signature, Program& program) {
  for (const Json& choice : signature.at("input_specs")) {
    const auto [kind, spec] = member(choice);
    if (kind == "user_input" || kind == "constant_input") continue;
    if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant") {
      throw unsupported("the program has an input of the kind {}", quote(kind));
    }
    // A literal in the code, such as torch.tensor(0), is made anew by each run. An attribute is not.
    const std::string path = text(spec.at(kind + "_name"));
    program.weights[text(spec.at("arg").at("name"))] = {path, path.find("lifted_tensor_") == std::string::npos};
  }
  std::vector<Argument> outputs;
  for (const Json& choice : signature.at("output_specs")) {
    const auto [kind, spec] = member(choice);
    if (kind == "user_output") {
      outputs.push_back(argument_of(spec.at("arg")));
    } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
      note_update(program, text(spec.at(kind.substr(0, kind.find('_')) + "_name")), text(spec.at("arg").at("name")));
    } else if (kind != "user_input_mutation") {
      throw unsupported("the program has an output of the kind {}, which belongs to training", quote(kind));
    }
  }
  return outputs;
}

/// The same for the signature of PyTorch 2.1.
std::vector<Argument> read_maps(const Json& signature, Program& program) {
  for (const char* key : {"inputs_to_parameters", "inputs_to_buffers"}) {
    for (const auto& entry : signature.at(key).items()) program.weights[entry.key()] = {text(entry.value())};
  }
  const Json& updates = signature.at("buffers_to_mutate");
  for (const auto& entry : updates.items()) note_update(program, text(entry.value()), entry.key());
  const std::vector<Argument>& all = program.main.outputs;
  return {all.begin() + std::min<int64_t>(std::ssize(updates), std::ssize(all)), all.end()};
}

void name_leaves(const Json& tree, const Json& tuples, const std::string& path, std::vector<std::string>& names) {
  if (tree.at("type").is_null()) return names.push_back(path.empty() ? "output" : path);
  const Json& children = tree.at("children_spec");
  // A dict lists its keys in its context, and a named tuple its class.
  const Json& context = tree.at("context");
  Json keys = context.is_string() ? field(field(tuples, text(context).c_str()), "field_names") : context;
  if (keys.is_null() && context.is_string()) keys = Json::parse(standardized(text(context)), nullptr, false);
  const bool has_keys = keys.is_array() && keys.size() == children.size();
  for (size_t i = 0; i < children.size(); ++i) {
    const bool is_named = has_keys && keys[i].is_string();
    const std::string key = is_named                          ? text(keys[i])
                            : has_keys && keys[i].is_number() ? keys[i].dump()
                                                              : std::to_string(i);
    name_leaves(children.at(i), tuples, !path.empty() ? path + '.' + key : is_named ? key : "output." + key, names);
  }
}

/// Their numbers serve where the file does not say how they are nested.
std::vector<std::string> output_names(const Json& module, size_t count) {
  const Json& calls = field(module, "module_call_graph");
  const Json& spec =
      field(calls.is_array() && !calls.empty() ? field(calls[0], "signature") : field(module, "call_spec"), "out_spec");
  std::vector<std::string> names;
  if (spec.is_string() && text(spec).starts_with("[1,")) {
    name_leaves(parse(text(spec)).at(1), field(module, "treespec_namedtuple_fields"), "", names);
  }
  if (names.size() == count) return names;
  names.clear();
  for (size_t i = 0; i < count; ++i) names.push_back(count == 1 ? "output" : fmt::format("output.{}", i));
  return names;
}

Program program_of(const Json& root) {
  const Json& major = field(field(root, "schema_version"), "major");
  if (major.is_number() && major.get<int64_t>() > kNewestSchema) {
    throw unsupported("the program has version {} of torch.export's schema, but the newest that Stretto reads is {}",
                      major.get<int64_t>(), kNewestSchema);
  }
  const Json& module = root.at("graph_module");
  const Json& signature = module.at("signature");
  Program program{function_of(module.at("graph"))};
  const std::vector<Argument> outputs =
      signature.contains("input_specs") ? read_specs(signature, program) : read_maps(signature, program);
  const std::vector<std::string> names = output_names(module, outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].name.empty() || outputs[i].literal.number_type())
      program.outputs.emplace_back(names[i], outputs[i]);
  }
  for (const auto& entry : field(root, "range_constraints").items()) {
    const auto bound = [&](const char* key, int64_t none) {
      return field(entry.value(), key).is_number_integer() ? entry.value().at(key).get<int64_t>() : none;
    };
    program.ranges.push_back({entry.key(), bound("min_val", 0), bound("max_val", kMaxSize)});
  }
  for (const Json& guard : field(root, "guards_code")) program.guards.push_back(text(guard));
  if (field(root, "torch_version").is_string()) program.torch_version = text(root.at("torch_version"));
  return program;
}

Payload payload_of(const Json& entry) {
  Payload payload{text(entry.at("path_name")), entry.at("use_pickle").get<bool>()};
  if (payload.is_pickled) return payload;
  const Json& meta = entry.at("tensor_meta");
  payload.dtype = dtype_code_of(meta.at("dtype"));
  payload.window.offset = meta.at("storage_offset").at("as_int").get<int64_t>();
  for (const Json& size : meta.at("sizes")) payload.window.shape.push_back(size.at("as_int").get<int64_t>());
  for (const Json& stride : meta.at("strides")) payload.window.strides.push_back(stride.at("as_int").get<int64_t>());
  return payload;
}

}  // namespace

void collect_names(const Argument& argument, std::vector<std::string>& names) {
  if (!argument.name.empty()) names.push_back(argument.name);
  if (!argument.list) return;
  for (const Argument& element : *argument.list) collect_names(element, names);
}

Program parse_program(std::string_view json) {
  try {
    return program_of(parse(json));
  } catch (const Json::exception& error) {
    throw invalid("the exported program is damaged: {}", escape(error.what()));
  }
}

std::map<std::string, Payload> parse_payloads(std::string_view json) {
  try {
    const Json root = parse(json);
    std::map<std::string, Payload> payloads;
    for (const auto& entry : root.at("config").items()) payloads.emplace(entry.key(), payload_of(entry.value()));
    return payloads;
  } catch (const Json::exception& error) {
    throw invalid("the list of weights is damaged: {}", escape(error.what()));
  }
}

}  // namespace stretto::torch::exported
