// The field numbers are those of Paddle's framework.proto.
#include "formats/paddle/legacy.h"

#include <algorithm>

#include "base/error.h"
#include "formats/paddle/legacy_flow.h"

namespace stretto::paddle {
namespace {

using protobuf::Reader;

enum VariableKind { kDenseTensor = 7, kFeedList = 9, kFetchList = 10, kTensorArray = 13, kReader = 15, kRaw = 17 };

// ---- Variables ----

void read_dense_description(Reader m, Declaration& declaration) {
  while (m.next()) {
    if (m.field() == 1) read_tensor_description(m.message(), declaration);
    if (m.field() == 2) declaration.has_lod = m.integer() > 0;
  }
}

/// Returns the VariableKind.
int64_t read_variable_type(Reader m, Declaration& declaration) {
  int64_t kind = kDenseTensor;
  while (m.next()) {
    if (m.field() == 1) kind = m.integer();
    if (m.field() == 3) read_dense_description(m.message(), declaration);
  }
  declaration.is_array = kind == kTensorArray;
  return kind;
}

/// `checked` gains the variable if Paddle is to check what it is fed.
void read_variable(Reader m, Program& program, NameSet& checked) {
  std::string name;
  Declaration declaration;
  int64_t kind = kDenseTensor;
  bool persists = false;
  bool is_checked = false;
  while (m.next()) {
    if (m.field() == 1) name = m.text();
    if (m.field() == 2) kind = read_variable_type(m.message(), declaration);
    if (m.field() == 3) persists = m.integer() != 0;
    if (m.field() == 4) is_checked = m.integer() != 0;
  }
  if (is_checked) checked.insert(name);
  if (persists && !contains(Ints{kFeedList, kFetchList, kReader, kRaw}, kind)) program.parameters.push_back(name);
  program.variables.emplace(std::move(name), std::move(declaration));
}

// ---- Operations ----

Slot read_slot(Reader m) {
  Slot slot;
  while (m.next()) {
    if (m.field() == 1) slot.name = m.text();
    if (m.field() == 2) slot.variables.push_back(m.text());
  }
  std::erase(slot.variables, "@EMPTY@");
  return slot;
}

void read_scalar(Reader m, Attribute& attribute) {
  while (m.next()) {
    if (m.field() == 2 || m.field() == 3) m.append_to(attribute.integers);
    if (m.field() == 4) m.append_to(attribute.reals);
  }
}

void read_attribute(Reader m, Operation& operation) {
  std::string name;
  Attribute attribute;
  std::vector<float> floats;
  Names variables;
  while (m.next()) {
    switch (m.field()) {
      case 1: name = m.text(); break;
      case 3:
      case 6:
      case 10:
      case 11:
      case 12:
      case 13:
      case 15: m.append_to(attribute.integers); break;
      case 4:
      case 7: m.append_to(floats); break;
      case 16:
      case 19: m.append_to(attribute.reals); break;
      case 5:
      case 8: attribute.texts.push_back(m.text()); break;
      case 17:
      case 18: variables.push_back(m.text()); break;
      case 20:
      case 21: read_scalar(m.message(), attribute); break;
      default: break;
    }
  }
  attribute.reals.insert(attribute.reals.end(), floats.begin(), floats.end());
  if (!variables.empty()) {
    operation.inputs.push_back({std::move(name), std::move(variables)});
  } else if (name != "op_callstack") {  // It is most of a file's bytes.
    operation.attributes[std::move(name)] = std::move(attribute);
  }
}

Operation read_operation(Reader m) {
  Operation operation;
  while (m.next()) {
    if (m.field() == 1) operation.inputs.push_back(read_slot(m.message()));
    if (m.field() == 2) operation.outputs.push_back(read_slot(m.message()));
    if (m.field() == 3) operation.kind = m.text();
    if (m.field() == 4) read_attribute(m.message(), operation);
  }
  return operation;
}

Block read_block(Reader m, Program& program, NameSet& checked) {
  Block block;
  while (m.next()) {
    if (m.field() == 3) read_variable(m.message(), program, checked);
    if (m.field() == 4) block.operations.push_back(read_operation(m.message()));
  }
  return block;
}

/// 2006002 is 2.6.2. Early versions and builds from source write 0.
std::string read_version(Reader m) {
  const int64_t number = m.next() && m.field() == 1 ? m.integer() : 0;
  return number > 0 ? fmt::format("{}.{}.{}", number / 1'000'000, number / 1000 % 1000, number % 1000) : "";
}

/// Removes the "feed" or "fetch" operations, and returns their variables in the order of their columns.
Names take_ends(Block& block, std::string_view kind) {
  std::multimap<Ints, std::string> columns;
  for (Operation& operation : block.operations) {
    if (operation.kind != kind) continue;
    const Names& names = kind == "feed" ? variables_in(operation.outputs, "Out") : variables_in(operation.inputs, "X");
    if (names.size() != 1) throw invalid("the file is damaged: a {} operator has {} variables", kind, names.size());
    columns.emplace(operation.attributes["col"].integers, names[0]);
  }
  std::erase_if(block.operations, [&](const Operation& operation) { return operation.kind == kind; });
  Names names;
  for (const auto& [column, name] : columns) names.push_back(name);
  return names;
}

/// Paddle 1 made users write down sizes for an input, which say nothing of the batch or of an image's sides.
void free_sizes(Declaration& input) {
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    if (axis == 0 || (axis > 1 && input.shape->size() > 3)) (*input.shape)[axis] = -1;
  }
}

}  // namespace

bool is_legacy_program(const Blob& content) {
  using namespace std::string_view_literals;
  // The tag and length of the first block, and then its number and its parent's: 0 and -1.
  constexpr std::string_view kMainBlock = "\x08\x00\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv;
  constexpr size_t kLongestLength = 5;
  const std::string_view whole(reinterpret_cast<const char*>(content.bytes().data()), content.size());
  return whole.starts_with('\x0a') &&
         whole.substr(0, 1 + kLongestLength + kMainBlock.size()).find(kMainBlock) != std::string_view::npos;
}

Program parse_legacy_program(const Blob& content) {
  Program program;
  std::vector<Block> blocks;
  NameSet checked;
  bool is_paddle_1 = true;
  for (Reader m(content); m.next();) {
    if (m.field() == 1) blocks.push_back(read_block(m.message(), program, checked));
    if (m.field() == 4) program.version = read_version(m.message());
    if (m.field() == 5) is_paddle_1 = false;  // The operators' versions. Builds from source write no other.
  }
  program.main = nest_blocks(std::move(blocks));
  program.main.arguments = take_ends(program.main, "feed");
  for (const std::string& name : program.main.arguments) {
    if (is_paddle_1 && !checked.contains(name)) free_sizes(program.variables[name]);
  }
  program.main.results = program.output_names = take_ends(program.main, "fetch");
  return program;
}

void read_tensor_description(Reader message, Declaration& declaration) {
  declaration.shape.emplace();
  while (message.next()) {
    if (message.field() == 1) declaration.dtype = find_dtype(message.integer());
    if (message.field() == 2) message.append_to(*declaration.shape);
  }
}

}  // namespace stretto::paddle
