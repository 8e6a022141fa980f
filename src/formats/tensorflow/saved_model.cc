#include "formats/tensorflow/saved_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stretto::tensorflow {
namespace {

using protobuf::Reader;

enum MetaGraphField : uint32_t { kInfo = 1, kGraph, kSaver, kCollection, kSignature, kObjectGraph = 7 };

/// Every occurrence of the field that the path of field numbers leads to.
std::vector<Blob> find_all(const Blob& message, std::initializer_list<uint32_t> path) {
  std::vector<Blob> level{message};
  for (const uint32_t field : path) {
    std::vector<Blob> inner;
    for (const Blob& outer : level) {
      for (Reader m(outer); m.next();) {
        if (m.field() == field) inner.push_back(m.bytes());
      }
    }
    level = std::move(inner);
  }
  return level;
}

std::vector<std::string> find_texts(const Blob& message, std::initializer_list<uint32_t> path) {
  std::vector<std::string> texts;
  for (const Blob& text : find_all(message, path)) {
    texts.emplace_back(reinterpret_cast<const char*>(text.bytes().data()), text.size());
  }
  return texts;
}

std::string find_text(const Blob& message, std::initializer_list<uint32_t> path) {
  const std::vector<std::string> texts = find_texts(message, path);
  return texts.empty() ? "" : texts.back();
}

TensorInfo parse_tensor_info(const Blob& message) {
  enum : uint32_t { kName = 1, kType, kShape };
  TensorInfo info;
  for (Reader m(message); m.next();) {
    if (m.field() == kName) info.tensor = m.text();
    if (m.field() == kType) info.type_code = m.integer();
    if (m.field() == kShape) info.shape = parse_shape(m.message());
  }
  return info;
}

Signature parse_signature(const Blob& message) {
  enum : uint32_t { kInput = 1, kOutput };
  Signature signature;
  for (Reader m(message); m.next();) {
    if (m.field() != kInput && m.field() != kOutput) continue;
    const auto [key, value] = parse_map_entry(m.message());
    (m.field() == kInput ? signature.inputs : signature.outputs)[key] = parse_tensor_info(value);
  }
  return signature;
}

/// A file may also hold graphs for training, or for serving on particular devices.
Blob choose_meta_graph(const Blob& content) {
  constexpr uint32_t kMetaGraph = 2;
  constexpr uint32_t kTag = 4;
  const std::vector<Blob> graphs = find_all(content, {kMetaGraph});
  if (graphs.empty()) throw invalid("the SavedModel holds no graph");
  return *std::ranges::min_element(graphs, {}, [](const Blob& graph) {
    const std::vector<std::string> tags = find_texts(graph, {kInfo, kTag});
    return std::pair(std::ranges::count(tags, "serve") == 0, tags.size());
  });
}

/// Both object graphs list their objects in the first field, and number them alike.
constexpr uint32_t kObject = 1;

std::map<size_t, std::string> parse_variable_objects(const Blob& meta_graph) {
  constexpr uint32_t kVariable = 7;
  constexpr uint32_t kName = 6;
  const std::vector<Blob> objects = find_all(meta_graph, {kObjectGraph, kObject});
  std::map<size_t, std::string> names;
  for (size_t i = 0; i < objects.size(); ++i) {
    if (std::string name = find_text(objects[i], {kVariable, kName}); !name.empty()) names[i] = std::move(name);
  }
  return names;
}

}  // namespace

SavedModel parse_saved_model(const Blob& content) {
  constexpr uint32_t kVersion = 5;
  constexpr uint32_t kRestoreOp = 3;
  constexpr uint32_t kNodeList = 1;
  const Blob meta_graph = choose_meta_graph(content);
  SavedModel model{.version = find_text(meta_graph, {kInfo, kVersion}),
                   .restorer = find_text(meta_graph, {kSaver, kRestoreOp}),
                   .variable_objects = parse_variable_objects(meta_graph)};
  for (Reader m(meta_graph); m.next();) {
    if (m.field() == kGraph) model.graph = parse_graph_def(m.bytes());
    if (m.field() != kSignature && m.field() != kCollection) continue;
    const auto [key, value] = parse_map_entry(m.message());
    if (m.field() == kCollection) {
      if (key != "saved_model_main_op" && key != "legacy_init_op") continue;
      for (const std::string& name : find_texts(value, {kNodeList, 1})) model.initializers.push_back(name);
    } else if (key == "__saved_model_init_op") {
      for (const auto& [name, info] : parse_signature(value).outputs) model.initializers.push_back(info.tensor);
    } else if (key != "__saved_model_train_op") {
      model.signatures[key] = parse_signature(value);
    }
  }
  return model;
}

std::string choose_signature(const SavedModel& model, const std::string& wanted) {
  std::vector<std::string> names;
  for (const auto& [name, signature] : model.signatures) names.push_back(name);
  if (!wanted.empty()) {
    if (model.signatures.contains(wanted)) return wanted;
    throw invalid_argument("the model has no signature {}; it has {}", quote(wanted),
                           names.empty() ? "none" : quote_all(names));
  }
  if (model.signatures.contains("serving_default")) return "serving_default";
  if (names.size() > 1) {
    throw invalid_argument("the model has no signature \"serving_default\"; choose one of {}", quote_all(names));
  }
  return names.empty() ? "" : names[0];
}

std::map<size_t, std::string> parse_checkpoint_keys(const Blob& object_graph) {
  enum : uint32_t { kName = 1, kAttribute = 2, kKey = 3 };
  const std::vector<Blob> objects = find_all(object_graph, {kObject});
  std::map<size_t, std::string> keys;
  for (size_t i = 0; i < objects.size(); ++i) {
    for (const Blob& attribute : find_all(objects[i], {kAttribute})) {
      if (find_text(attribute, {kName}) == "VARIABLE_VALUE") keys[i] = find_text(attribute, {kKey});
    }
  }
  return keys;
}

}  // namespace stretto::tensorflow
