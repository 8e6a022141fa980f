#include "formats/keras/weights.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.h"
#include "formats/keras/definitions.h"

namespace stretto::keras {
namespace {

WeightNames names_of(const Layer& layer) {
  const bool has_weights = layer.definition != nullptr && layer.definition->weights != nullptr;
  return has_weights ? layer.definition->weights(layer.config) : WeightNames();
}

// ---- .h5: one list for each layer of the outermost model, however much is nested in it ----

struct Slot {
  Layer* owner;
  std::string name;
  bool trainable;
};

/// All the weights of a layer and its insides, in the order of its `weights` property.
std::vector<Slot> slots_of(Layer& layer, const Writer& writer, std::set<const Layer*>& visited) {
  if (!visited.insert(&layer).second) return {};
  std::vector<Slot> slots;
  const WeightNames names = names_of(layer);
  for (const std::string& name : names.trainable) slots.push_back({&layer, name, true});
  for (const std::string& name : names.fixed) slots.push_back({&layer, name, false});
  const auto add = [&](Layer& inner) {
    std::ranges::move(slots_of(inner, writer, visited), std::back_inserter(slots));
  };
  for (const auto& part : layer.parts) add(*part.second);
  for (const auto& member : layer.members) add(*member);

  if (layer.config["trainable"].flag(true)) return slots;
  if (writer.version < kKeras3) std::ranges::stable_partition(slots, &Slot::trainable);
  for (Slot& slot : slots) slot.trainable = false;
  return slots;
}

void load_list(Layer& layer, const SavedFile& file) {
  std::set<const Layer*> visited;
  std::vector<Slot> slots = slots_of(layer, file.writer, visited);
  std::ranges::stable_partition(slots, &Slot::trainable);
  const std::string group = "model_weights/" + layer.name;
  const std::vector<std::string> names = file.weights.texts(group, "weight_names");
  if (names.size() != slots.size()) {
    throw invalid(
        "the file holds {} for it, where Keras's own class has {}; if it is a custom layer, exporting a SavedModel "
        "works",
        plural(std::ssize(names), "weight"), slots.size());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor* array = file.weights.array(group + '/' + names[i]);
    if (array == nullptr) throw invalid("the file lacks its weight {}", quote(names[i]));
    slots[i].owner->weights[slots[i].name] = *array;
  }
}

void load_h5(Layer& model, const Network& needed, const SavedFile& file) {
  std::set<const Layer*> called;
  for (const Step& step : needed.steps) called.insert(step.layer);
  for (const auto& member : model.members) {
    if (called.erase(member.get()) == 0 || member->role != Layer::Role::kLayer) continue;
    try {
      load_list(*member, file);
    } catch (const Error& error) {
      throw error.within(describe(*member));
    }
  }
}

// ---- .keras: a tree of attributes, in which a list's layers are named after their classes ----

/// As Keras does it: "Conv2DTranspose" gives "conv2d_transpose", and "PReLU" gives "p_re_lu".
std::string snake_case(const std::string& name) {
  const auto is_lower = [&](size_t i) {
    return i < name.size() && std::islower(static_cast<unsigned char>(name[i])) != 0;
  };
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    if (i > 0 && std::isupper(letter) != 0 && (is_lower(i - 1) || is_lower(i + 1))) result += '_';
    result += static_cast<char>(std::tolower(letter));
  }
  return result;
}

class TreeLoader {
 public:
  explicit TreeLoader(const SavedFile& file) : file_(file) {}

  /// `path` is empty or ends in a slash.
  void load(Layer& layer, const std::string& path) {
    if (!visited_.insert(&layer).second) return;
    layer.path = path;
    load_own(layer);
    // The activations of a recurrent layer are attributes of its cell, but none that could serve there has weights.
    for (const auto& [attribute, part] : layer.parts) load(*part, path + attribute + '/');
    load_members(layer, path + list_name(layer) + '/');
  }

 private:
  std::string list_name(const Layer& layer) const {
    constexpr const char* kBefore214 = "_layer_checkpoint_dependencies";
    if (file_.weights.has_arrays_under(layer.path + kBefore214)) return kBefore214;
    return is_model(layer) ? "layers" : "cells";
  }

  void load_members(const Layer& layer, const std::string& path) {
    std::map<std::string, int> counts;
    for (const auto& member : layer.members) {
      // Only Keras 3 spends a name on a shared layer that it has already written.
      const bool is_repeat = visited_.contains(member.get()) && file_.writer.version < kKeras3;
      if (is_repeat || member->role == Layer::Role::kOperation) continue;
      const std::string stem = snake_case(member->kind);
      const int index = counts[stem]++;
      load(*member, index == 0 ? fmt::format("{}{}/", path, stem) : fmt::format("{}{}_{}/", path, stem, index));
    }
  }

  void load_own(Layer& layer) const {
    WeightNames names = names_of(layer);
    names.trainable.insert(names.trainable.end(), names.fixed.begin(), names.fixed.end());
    std::map<std::string, int> counts;
    for (const std::string& name : names.trainable) {
      const std::string owner = name.substr(0, name.find('/') + 1);
      const std::string tail = fmt::format("{}vars/{}", owner, counts[owner]++);
      const Tensor* array = file_.weights.array(layer.path + tail);
      if (array == nullptr) array = file_.weights.array(layer.path + '_' + tail);  // The attribute may be private.
      if (array == nullptr) {
        throw invalid("{}: the file lacks its {}; was the model built before it was saved?", describe(layer), name);
      }
      layer.weights[name] = *array;
    }
    if (const Tensor* frequencies = file_.weights.array(layer.path + "vars/idf_weights")) {
      layer.weights["idf_weights"] = *frequencies;
    }
  }

  const SavedFile& file_;
  std::set<const Layer*> visited_;
};

}  // namespace

void load_weights(Layer& model, const Network& needed, const SavedFile& file) {
  if (file.is_archive()) {
    TreeLoader(file).load(model, "");
  } else {
    load_h5(model, needed, file);
  }
}

}  // namespace stretto::keras
