#include "formats/onnx/export/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <protozero/pbf_writer.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/log.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "formats/onnx/tensors.h"

namespace stretto::onnx::exporter {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;

constexpr int64_t kIrVersion = 9;  // That of the opset.
// Protobuf's parsers take 2 GiB, less the few bytes that they read ahead.
constexpr size_t kMaxMessageBytes = (size_t{1} << 31) - 1024;
// Shape inference reads only the constants inside the model.
constexpr int64_t kMinExternalBytes = 1024;
// A runtime can then map the weights.
constexpr int64_t kPageSize = 4096;

// The fields of onnx.proto.
enum ModelField { kIr = 1, kProducer, kProducerVersion, kGraph = 7, kOpsetImport, kProperty = 14 };
enum OpsetField { kDomain = 1, kVersion };
enum EntryField { kKey = 1, kValue };
enum GraphField { kNode = 1, kGraphName, kInitializer = 5, kGraphInput = 11, kGraphOutput };
enum NodeField { kNodeInput = 1, kNodeOutput, kNodeName, kOpType, kAttribute };
enum AttributeField { kAttributeName = 1, kF, kI, kS, kG = 6, kFloats, kInts, kStrings, kAttributeType = 20 };
enum AttributeType { kOfFloat = 1, kOfInt, kOfString, kOfGraph = 5, kOfFloats, kOfInts, kOfStrings };
enum ValueInfoField { kValueName = 1, kValueType };
enum TypeField { kTensorType = 1 };
enum TensorTypeField { kElementType = 1, kShape };
enum ShapeField { kDim = 1 };
enum DimField { kDimValue = 1, kDimParam };
enum TensorField { kDims = 1, kDataType, kTensorName = 8, kRawData, kExternalData = 13, kDataLocation };
constexpr int64_t kExternalLocation = 1;

/// An encoded message. Unlike protozero's nested writers, it keeps a part that is empty.
class Message {
 public:
  Message& integer(uint32_t field, int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(field, value);
    return *this;
  }
  Message& real(uint32_t field, float value) {
    protozero::pbf_writer(bytes_).add_float(field, value);
    return *this;
  }
  Message& text(uint32_t field, std::string_view value) {
    protozero::pbf_writer(bytes_).add_bytes(field, value.data(), value.size());
    return *this;
  }
  Message& part(uint32_t field, const Message& value) { return text(field, value.bytes_); }
  /// Starts a field whose content is `value`, and then `rest` bytes that follow this message in the file.
  Message& open(uint32_t field, const Message& value, size_t rest) {
    protozero::add_varint_to_buffer(&bytes_, (field << 3U) | uint32_t(protozero::pbf_wire_type::length_delimited));
    protozero::add_varint_to_buffer(&bytes_, value.bytes_.size() + rest);
    bytes_ += value.bytes_;
    return *this;
  }

  Bytes bytes() const { return std::as_bytes(std::span(bytes_)); }

 private:
  std::string bytes_;
};

Message entry(std::string_view key, std::string_view value) { return Message().text(kKey, key).text(kValue, value); }

/// Sizes that the builder made up mean nothing outside the graph, and so go unnamed.
Message encode(const Dim& size) {
  if (size.is_constant()) return Message().integer(kDimValue, size.value());
  SymbolSet symbols;
  size.collect_symbols(symbols);
  if (std::ranges::any_of(symbols, [](const std::string& symbol) { return symbol.starts_with('.'); })) return {};
  return Message().text(kDimParam, size.symbol_name() != nullptr ? *size.symbol_name() : to_string(size));
}

Message encode(const Terminal& terminal) {
  Message shape;
  for (const Dim& size : terminal.type.shape) shape.part(kDim, encode(size));
  const Message tensor = Message().integer(kElementType, type_code(terminal.type.dtype)).part(kShape, shape);
  return Message().text(kValueName, terminal.wire->name).part(kValueType, Message().part(kTensorType, tensor));
}

Message encode(const Block& block, std::string_view name);

Message encode(const Attribute& attribute) {
  Message out;
  out.text(kAttributeName, attribute.name);
  const auto list = [&](const auto& values, auto add, AttributeField field, AttributeType type) {
    for (const auto& value : values) (out.*add)(field, value);
    out.integer(kAttributeType, type);
  };
  const Overloaded add{
      [&](int64_t value) { out.integer(kI, value).integer(kAttributeType, kOfInt); },
      [&](float value) { out.real(kF, value).integer(kAttributeType, kOfFloat); },
      [&](const std::string& value) { out.text(kS, value).integer(kAttributeType, kOfString); },
      [&](const Ints& values) { list(values, &Message::integer, kInts, kOfInts); },
      [&](const std::vector<float>& values) { list(values, &Message::real, kFloats, kOfFloats); },
      [&](const std::vector<std::string>& values) { list(values, &Message::text, kStrings, kOfStrings); },
      [&](const std::shared_ptr<Block>& block) {
        out.part(kG, encode(*block, attribute.name)).integer(kAttributeType, kOfGraph);
      }};
  std::visit(add, attribute.value);
  return out;
}

Message encode(const Block& block, std::string_view name) {
  Message graph;
  for (const Step& step : block.steps) {
    Message node;
    for (const Wire* input : step.inputs) node.text(kNodeInput, input != nullptr ? input->name : "");
    for (const Wire* output : step.outputs) node.text(kNodeOutput, output->name);
    node.text(kNodeName, step.name).text(kOpType, step.type);
    for (const Attribute& attribute : step.attributes) node.part(kAttribute, encode(attribute));
    graph.part(kNode, node);
  }
  graph.text(kGraphName, name);
  for (const Terminal& input : block.inputs) graph.part(kGraphInput, encode(input));
  for (const Terminal& output : block.outputs) graph.part(kGraphOutput, encode(output));
  return graph;
}

Bytes bytes_of(const Tensor& tensor) { return {tensor.bytes(), static_cast<size_t>(tensor.byte_size())}; }

size_t total_size(const std::vector<Bytes>& pieces) {
  size_t total = 0;
  for (const Bytes& piece : pieces) total += piece.size();
  return total;
}

/// The file of weights. By default there is none.
struct DataFile {
  std::string name;
  std::vector<Bytes> pieces;
  std::map<const Wire*, int64_t> offsets;
};

DataFile gather_weights(const Wires& constants, const fs::path& model) {
  static constexpr std::array<std::byte, kPageSize> kZeros{};
  DataFile file;
  XXH3_state_t hash;
  XXH3_INITSTATE(&hash);
  XXH3_64bits_reset(&hash);
  int64_t end = 0;
  for (const Wire* wire : constants) {
    if (wire->constant.byte_size() < kMinExternalBytes) continue;
    const int64_t offset = file.offsets[wire] = round_up(end, kPageSize);
    for (const Bytes piece : {Bytes(kZeros).first(offset - end), bytes_of(wire->constant)}) {
      file.pieces.push_back(piece);
      XXH3_64bits_update(&hash, piece.data(), piece.size());
    }
    end = offset + wire->constant.byte_size();
  }
  file.name = fmt::format("{}.{:016x}.data", model.filename().string(), XXH3_64bits_digest(&hash));
  return file;
}

/// The model as pieces to be written end to end, among which the weights lie where they are.
class ModelFile {
 public:
  ModelFile(const Block& main, const Wires& constants, const Description& description, const DataFile& data) {
    pieces_.emplace_back();
    for (const Wire* wire : constants) add_initializer(*wire, data);

    Message& model = messages_.emplace_back();
    model.integer(kIr, kIrVersion).text(kProducer, "stretto").text(kProducerVersion, description.stretto_version);
    model.part(kOpsetImport, Message().text(kDomain, "").integer(kVersion, kOpset));
    for (const auto& [key, value] : description.metadata) model.part(kProperty, entry(key, value));
    pieces_[0] = model.open(kGraph, encode(main, "main"), total_size(pieces_)).bytes();
  }

  bool fits() const { return total_size(pieces_) <= kMaxMessageBytes; }
  void write(const std::string& path) const { write_atomically(path, pieces_); }

 private:
  void add_initializer(const Wire& wire, const DataFile& data) {
    Message tensor;
    for (const int64_t size : wire.constant.shape()) tensor.integer(kDims, size);
    tensor.integer(kDataType, type_code(wire.constant.dtype())).text(kTensorName, wire.name);
    Bytes elements = bytes_of(wire.constant);
    if (const auto offset = data.offsets.find(&wire); offset != data.offsets.end()) {
      tensor.part(kExternalData, entry("location", data.name));
      tensor.part(kExternalData, entry("offset", std::to_string(offset->second)));
      tensor.part(kExternalData, entry("length", std::to_string(std::exchange(elements, {}).size())));
      tensor.integer(kDataLocation, kExternalLocation);
    } else {
      tensor.open(kRawData, {}, elements.size());
    }
    pieces_.push_back(messages_.emplace_back().open(kInitializer, tensor, elements.size()).bytes());
    pieces_.push_back(elements);
  }

  std::deque<Message> messages_;
  std::vector<Bytes> pieces_;
};

}  // namespace

void write_file(const Block& main, const Wires& constants, const Description& description, const std::string& path) {
  if (const ModelFile whole(main, constants, description, {}); whole.fits()) return whole.write(path);

  const DataFile data = gather_weights(constants, path);
  const ModelFile model(main, constants, description, data);
  if (!model.fits()) throw over_limit("even without its weights, the model is larger than the 2 GiB that ONNX allows");
  const fs::path data_path = fs::path(path).replace_filename(data.name);
  std::error_code ignored;
  const bool is_new = !fs::exists(data_path, ignored);
  write_atomically(data_path, data.pieces);
  try {
    model.write(path);
  } catch (const Error&) {
    if (is_new) fs::remove(data_path, ignored);
    throw;
  }
  log(LogLevel::kInfo, "the model is too large for one file, so its weights are in {}", quote(data_path.string()));
}

}  // namespace stretto::onnx::exporter
