// The keys are those of Paddle's pir/serialize_deserialize/include/schema.h.
#include "formats/paddle/pir.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace stretto::paddle {
namespace {

using Json = nlohmann::json;

std::string_view text_of(const Blob& content) {
  return {reinterpret_cast<const char*>(content.bytes().data()), content.size()};
}

const Json::array_t& elements(const Json& list) { return list.get_ref<const Json::array_t&>(); }

/// The elements of a list that may be left out.
std::span<const Json> listed(const Json& object, const char* key) {
  return object.contains(key) ? std::span(elements(object.at(key))) : std::span<const Json>();
}

// ---- Types and attributes ----

Declaration read_type(const Json& type) {
  if (!type.is_object() || type.value("#", "") != "0.t_dtensor") return {};
  const Json& fields = type.at("D");
  const std::string element = fields.at(0).at("#");
  return {find_dtype(element == "0.t_ui8" ? "uint8" : element.substr(element.find('_') + 1)), fields.at(1).get<Ints>()};
}

void add_plain_value(const Json& value, Attribute& attribute) {
  if (value.is_boolean()) attribute.integers.push_back(value.get<bool>() ? 1 : 0);
  if (value.is_number_integer()) attribute.integers.push_back(value.get<int64_t>());
  if (value.is_number_float()) attribute.reals.push_back(value.get<double>());
  if (value.is_string()) attribute.texts.push_back(value.get<std::string>());
}

void add_typed_value(const Json& typed, Attribute& attribute) {
  using Limits = std::numeric_limits<double>;
  if (typed.contains("VD")) {
    const std::string special = typed.at("VD");
    attribute.reals.push_back(special == "INF"    ? Limits::infinity()
                              : special == "-INF" ? -Limits::infinity()
                                                  : Limits::quiet_NaN());
  } else if (typed.contains("D")) {
    // A scalar is its type's name and then its value.
    add_plain_value(typed.at("#") == "1.a_scalar" ? typed.at("D").at(1) : typed.at("D"), attribute);
  }
}

Attribute read_attribute(const Json& typed) {
  Attribute attribute;
  if (typed.at("#") == "0.a_array") {
    for (const Json& element : listed(typed, "D")) add_typed_value(element, attribute);
  } else if (typed.at("#") == "1.a_intarray") {
    attribute.integers = typed.at("D").get<Ints>();
  } else {
    add_typed_value(typed, attribute);
  }
  return attribute;
}

// ---- Operations ----

/// The operators of Paddle and of its users go by their bare names.
std::string kind_of(const std::string& tag) {
  if (tag.starts_with("0.")) return "builtin" + tag.substr(1);
  const bool is_bare = tag.starts_with("1.") || tag.starts_with("2.") || tag.starts_with("3.");
  return is_bare ? tag.substr(2) : tag;
}

/// The operand that the first result overwrites, if any.
std::optional<size_t> overwritten_operand(std::string_view kind) {
  // These overwrite only what training needs.
  constexpr auto kElsewhere = std::to_array<std::string_view>({"batch_norm", "rnn", "quantize", "moving_average"});
  if (kind == "assign_out_" || kind == "where_") return 1;
  if (kind == "array_pop") return 0;
  const auto is_named = [&](std::string_view part) { return kind.find(part) != std::string_view::npos; };
  const bool in_place = kind.ends_with('_') && kind != "share_data_" && std::ranges::none_of(kElsewhere, is_named);
  return in_place ? std::optional<size_t>(0) : std::nullopt;
}

bool is_persistable(const Json& operation) {
  return std::ranges::any_of(listed(operation, "OA"), [](const Json& flag) {
    return flag.at("N") == "persistable" && read_attribute(flag.at("AT")).integers == Ints{1};
  });
}

const std::string& name_attribute(Operation& operation) {
  const Names& texts = operation.attributes["name"].texts;
  if (texts.size() != 1) throw invalid("the file is damaged: an input or output has no name");
  return texts[0];
}

class Parser {
 public:
  Program parse(const Json& file) {
    if (file.at("base_code").at("magic") != "pir") throw invalid("this JSON file is no Paddle program");
    program_.generation = Generation::kPir;
    program_.version = std::to_string(file.at("base_code").at("version").get<int64_t>());
    program_.main = read_region(file.at("program").at("regions").at(0), 0);
    program_.main.arguments = std::move(inputs_);
    for (const auto& [column, output] : outputs_) {
      program_.output_names.push_back(output.first);
      program_.main.results.push_back(output.second);
    }
    return std::move(program_);
  }

 private:
  /// Gives the value a variable of this name, or else one named for its number.
  std::string define(const Json& value, const char* number_key, std::string name = {}) {
    const auto number = value.at(number_key).get<int64_t>();
    if (name.empty()) name = fmt::format("%{}", number);
    program_.variables.emplace(name, value.contains("TT") ? read_type(value.at("TT")) : Declaration());
    return variables_[number] = std::move(name);
  }

  /// None for an operand that is absent.
  Names variable_of(const Json& operand) const {
    const auto number = operand.at("%").get<int64_t>();
    if (number == 0) return {};
    const auto found = variables_.find(number);
    if (found == variables_.end()) throw invalid("the file is damaged: value {} is used before it is made", number);
    return {found->second};
  }

  Block read_region(const Json& region, int depth) {
    check_nesting(depth, "the program's blocks");
    Block block;
    if (listed(region, "blocks").empty()) return block;
    const Json& source = region.at("blocks").at(0);
    for (const Json& argument : listed(source, "args")) block.arguments.push_back(define(argument, "#"));
    for (const Json& operation : listed(source, "ops")) add_operation(operation, block, depth);
    return block;
  }

  void add_operation(const Json& source, Block& block, int depth) {
    Operation operation{kind_of(source.at("#"))};
    if (operation.kind == "p") {
      const std::string name = define(source.at("O"), "%", source.at("A").at(3));
      // Its first flag says whether it is saved. A recurrent layer's dropout state is not.
      if (!source.contains("OA") || source.at("OA").at(0) != 0) program_.parameters.push_back(name);
      return;
    }
    for (const Json& operand : listed(source, "I")) operation.inputs.push_back({"", variable_of(operand)});
    for (const Json& named : listed(source, "A")) operation.attributes[named.at("N")] = read_attribute(named.at("AT"));

    if (operation.kind == "data" || operation.kind == "feed") {
      const std::string name = define(source.at("O").at(0), "%", name_attribute(operation));
      (is_persistable(source) ? program_.parameters : inputs_).push_back(name);
    } else if (operation.kind == "fetch") {
      const Names variable = variable_of(source.at("I").at(0));
      if (variable.empty()) throw invalid("the file is damaged: an output has no value");
      outputs_.emplace(operation.attributes["col"].integers, std::pair(name_attribute(operation), variable[0]));
    } else if (operation.kind == "yield") {
      if (depth == 0) throw invalid("the file is damaged: a yield lies outside any branch or loop");
      for (const Slot& slot : operation.inputs)
        block.results.push_back(slot.variables.empty() ? "" : slot.variables[0]);
    } else {
      for (const Json& region : listed(source, "regions")) operation.blocks.push_back(read_region(region, depth + 1));
      add_results(source, operation);
      block.operations.push_back(std::move(operation));
    }
  }

  void add_results(const Json& source, Operation& operation) {
    const std::optional<size_t> operand = overwritten_operand(operation.kind);
    for (const Json& result : listed(source, "O")) {
      const bool overwrites = operation.outputs.empty() && operand && *operand < operation.inputs.size() &&
                              !operation.inputs[*operand].variables.empty();
      operation.outputs.push_back(
          {"", {define(result, "%", overwrites ? operation.inputs[*operand].variables[0] : "")}});
    }
  }

  Program program_;
  Names inputs_;
  /// Each output's name and variable, by its column.
  std::multimap<Ints, std::pair<std::string, std::string>> outputs_;
  std::unordered_map<int64_t, std::string> variables_;
};

}  // namespace

bool is_pir_program(const Blob& content) {
  constexpr size_t kHeadSize = 64;
  std::string head(text_of(content).substr(0, kHeadSize));
  std::erase_if(head, [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; });
  return head.starts_with(R"({"base_code":)") || head.starts_with(R"({"program":{"regions":)");
}

Program parse_pir_program(const Blob& content) {
  constexpr size_t kLongestDetail = 200;
  const auto detail = [](const Json::exception& error) {
    return escape(std::string_view(error.what()).substr(0, kLongestDetail));
  };
  try {
    return Parser().parse(Json::parse(text_of(content)));
  } catch (const Json::parse_error& error) {
    throw invalid("the file is cut short or damaged: {}", detail(error));
  } catch (const Json::exception& error) {
    throw invalid("the file is damaged: {}", detail(error));
  }
}

}  // namespace stretto::paddle
