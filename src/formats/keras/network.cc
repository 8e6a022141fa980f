#include "formats/keras/network.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/limits.h"
#include "base/text.h"
#include "formats/keras/arguments.h"
#include "formats/keras/definitions.h"

namespace stretto::keras {
namespace {

using Role = Layer::Role;

// A hundred times the largest model that Keras ships.
constexpr size_t kMaxLayers = 100'000;

constexpr std::array kActivationKeys{"activation", "recurrent_activation"};

bool is_within(std::string_view module, std::string_view package) {
  return module.starts_with(package) && (module.size() == package.size() || module[package.size()] == '.');
}

/// An .h5 file names no modules. There, a custom class that borrows a built-in name shows by its options and weights.
Role role_of(const Item& description, const Writer& writer) {
  const std::string module = description["module"].text("");
  if (module.empty()) {
    const bool is_bare = writer.version >= kKeras3 && description["config"]["trainable"].is_none();
    if (is_bare && find_operation(description["class_name"].text()) != nullptr) return Role::kOperation;
    return description["registered_name"].is_none() ? Role::kLayer : Role::kCustom;
  }
  for (const char* package : {"keras.ops", "keras.src.ops", "keras.src.activations"}) {
    if (is_within(module, package)) return Role::kOperation;
  }
  return is_within(module, "keras") || is_within(module, "tf_keras") ? Role::kLayer : Role::kCustom;
}

std::shared_ptr<Layer> read_activation(const Item& description) {
  const bool is_plain = description.as<std::string>() != nullptr;
  const std::string module = description["module"].text("keras");
  const auto function = std::make_shared<Layer>();
  function->kind = is_plain                                  ? description.text()
                   : description["class_name"] == "function" ? description["config"].text()
                                                             : "lambda";
  const bool is_builtin =
      is_within(module, "keras") || is_within(module, "tf_keras") || is_within(module, "tensorflow");
  if (is_builtin) {
    function->definition = find_activation(function->kind);
    // Unlike every other gelu, that of keras.ops is approximate by default.
    if (is_within(module, "keras.ops") && function->kind == "gelu") function->definition = find_operation("Gelu");
  }
  function->role = function->definition != nullptr ? Role::kOperation : Role::kCustom;
  return function;
}

/// A nested model's own wiring counts as its first call in some versions, and in some places.
void renumber_calls(Layer& model, const Writer& writer) {
  Network& network = model.network;
  std::map<std::string, int64_t> first_calls;
  for (const auto& member : model.members) {
    if (!member->network.outputs.empty()) first_calls[member->name] = std::numeric_limits<int64_t>::max();
  }
  const auto note = [&](const Reference& reference) {
    const auto found = first_calls.find(reference.layer);
    if (found != first_calls.end()) found->second = std::min(found->second, reference.call);
  };
  const auto renumbered = [&](Reference reference) {
    if (first_calls.contains(reference.layer)) reference.call -= first_calls[reference.layer];
    return reference;
  };
  if (writer.version >= kKeras3) {
    for (End& end : network.outputs) {
      const bool is_functional =
          first_calls.contains(end.source.layer) && model.member(end.source.layer)->kind != "Sequential";
      if (is_functional && end.source.call > 0) --end.source.call;
    }
    return;
  }
  // Every call that is listed is used, so the lowest number is that of the first.
  for (const Step& step : network.steps) std::ranges::for_each(step.references(), note);
  for (const End& end : network.outputs) note(end.source);
  for (End& end : network.outputs) end.source = renumbered(end.source);
  const auto renumber = [&](const Item& item) {
    return item.as<Reference>() != nullptr ? std::optional(Item(renumbered(*item.as<Reference>()))) : std::nullopt;
  };
  for (Step& step : network.steps) {
    step.positional = step.positional.mapped(renumber);
    step.keywords = step.keywords.mapped(renumber);
  }
}

/// The keys of a dictionary name its ends, and otherwise their layers do.
std::vector<End> read_ends(const Item& description) {
  std::vector<End> ends;
  const auto add = [&](const Item& nest, const std::string& key) {
    const Item references = read_references(nest);
    for (const Item* leaf : references.leaves()) {
      const auto* source = leaf->as<Reference>();
      if (source == nullptr) throw invalid("an input or output of the model names no layer");
      const std::string suffix = source->output > 0 ? fmt::format(":{}", source->output) : "";
      ends.push_back({key.empty() ? source->layer + suffix : key, *source});
    }
  };
  if (description.as<Item::Entries>() == nullptr) add(description, "");
  for (const auto& [key, nest] : description.entries()) add(nest, key);
  return ends;
}

void wire_functional(Layer& model, const Item& config, const Writer& writer) {
  for (size_t i = 0; i < model.members.size(); ++i) {
    int64_t call = 0;
    for (const Item& node : config["layers"].list()[i]["inbound_nodes"].list()) {
      const Arguments arguments = read_arguments(node);
      model.network.steps.push_back({model.members[i].get(), call++, arguments.positional, arguments.keywords});
    }
  }
  model.network.inputs = read_ends(config["input_layers"]);
  model.network.outputs = read_ends(config["output_layers"]);
  renumber_calls(model, writer);
}

/// For a Sequential that lists none. Its first layer may know the shape, or the model from when it was built.
std::shared_ptr<Layer> make_input_layer(const Layer& first, const Item& description) {
  const Layer* innermost = &first;
  while (!innermost->network.inputs.empty() && !innermost->members.empty()) innermost = innermost->members[0].get();
  Item shape;
  for (const Item* known : {&description["build_config"]["input_shape"], &description["config"]["build_input_shape"],
                            &innermost->config["batch_input_shape"], &innermost->config["batch_shape"]}) {
    if (known->as<Item::List>() != nullptr) shape = *known;
  }
  const Item& dtype = innermost->config["dtype"];
  const bool is_type = dtype.as<std::string>() != nullptr && !dtype.text().starts_with("mixed");
  return std::make_shared<Layer>(Layer{"InputLayer", first.name + "_input", Role::kLayer,
                                       Item(Item::Entries{{"batch_shape", shape}, {"dtype", is_type ? dtype : Item()}}),
                                       find_layer("InputLayer")});
}

void wire_sequential(Layer& model, const Item& description) {
  if (model.members.empty()) throw invalid("it has no layers");
  if (model.members[0]->kind != "InputLayer") {
    model.members.insert(model.members.begin(), make_input_layer(*model.members[0], description));
  }
  Reference last{model.members[0]->name};
  model.network.inputs = {{last.layer, last}};
  std::map<const Layer*, int64_t> calls;
  for (size_t i = 1; i < model.members.size(); ++i) {
    const Layer* layer = model.members[i].get();
    model.network.steps.push_back({layer, calls[layer], Item(Item::List{Item(last)})});
    last = {layer->name, calls[layer]++};
  }
  model.network.outputs = {{last.layer, last}};
}

class Reader {
 public:
  explicit Reader(const Writer& writer) : writer_(writer) {}

  std::shared_ptr<Layer> read(const Item& description) {
    if (++count_ > kMaxLayers) throw over_limit("the model has more than {} layers", kMaxLayers);
    const auto layer = std::make_shared<Layer>();
    const Item& config = description["config"];
    layer->kind = description["class_name"].text();
    layer->name = description["name"].text(config["name"].text(""));
    layer->role = role_of(description, writer_);
    try {
      layer->config = read_constants(without_layers(config));
      if (layer->role != Role::kCustom) layer->definition = find_definition(*layer);
      if (layer->definition != nullptr && layer->role == Role::kLayer) read_insides(*layer, description);
    } catch (const Error& error) {
      throw count_ > 1 && layer->kind != "Functional" ? error.within(describe(*layer)) : error;
    }
    measure_depth(*layer);
    return layer;
  }

 private:
  void measure_depth(const Layer& layer) {
    int depth = 0;
    for (const auto& part : layer.parts) depth = std::max(depth, depths_[part.second.get()] + 1);
    for (const auto& member : layer.members) depth = std::max(depth, depths_[member.get()] + 1);
    // Everything that walks a model recurses, and shared layers can nest deeper than their description does.
    check_nesting(depth, "the model's layers");
    depths_[&layer] = depth;
  }

  static Item without_layers(const Item& config) {
    Item::Entries entries;
    for (const auto& entry : config.entries()) {
      if (entry.first != "layers") entries.push_back(entry);
    }
    return Item(std::move(entries));
  }

  /// A layer that is shared is described in full each time, and carries an identifier from the second time on.
  std::shared_ptr<Layer> read_shared(const Item& description) {
    const int64_t id = description["shared_object_id"].integer(-1);
    auto& [known, known_id] = seen_[{description["class_name"].text(), description["config"]["name"].text("")}];
    if (known && id >= 0 && (known_id < 0 || known_id == id)) return known;
    std::shared_ptr<Layer> layer = read(description);
    known_id = id;
    return known = std::move(layer);
  }

  void read_insides(Layer& layer, const Item& description) {
    const Item& config = description["config"];
    if (layer.kind == "Bidirectional") {
      const Item& backward = config["backward_layer"].is_none() ? config["layer"] : config["backward_layer"];
      layer.parts = {{"forward_layer", read(config["layer"])}, {"backward_layer", read(backward)}};
    } else if (!config["layer"].is_none()) {
      layer.parts.emplace_back("layer", read_shared(config["layer"]));
    }
    if (!config["cell"].is_none()) layer.parts.emplace_back("cell", read(config["cell"]));
    for (const char* key : kActivationKeys) {
      const Item& activation = config[key];
      if (activation.is_none()) continue;
      const bool is_layer = !activation["config"]["name"].is_none();
      layer.parts.emplace_back(key, is_layer ? read(activation) : read_activation(activation));
    }
    if (layer.kind == "StackedRNNCells") {
      for (const Item& cell : config["cells"].list()) layer.members.push_back(read(cell));
    }
    if (is_model(layer)) read_network(layer, description);
  }

  void read_network(Layer& model, const Item& description) {
    const Item& config = description["config"];
    // Until Keras 2.2.3, the configuration of a Sequential was the list itself.
    const Item& layers = config.as<Item::List>() != nullptr ? config : config["layers"];
    if (layers.is_none()) {
      model.role = Role::kCustom;
      model.definition = nullptr;
      return;
    }
    for (const Item& member : layers.list()) model.members.push_back(read_shared(member));
    if (config["input_layers"].is_none()) {
      wire_sequential(model, description);
    } else {
      wire_functional(model, config, writer_);
    }
    // Scheduling drops nothing here that a cut could ask for, as Keras lists only the calls that the outputs need.
    if (const auto missing = schedule(model.network); !missing.empty()) {
      throw invalid("the outputs need {}, which is no input of the model", quote_all(missing));
    }
  }

  const Writer& writer_;
  size_t count_ = 0;
  std::map<const Layer*, int> depths_;
  std::map<std::pair<std::string, std::string>, std::pair<std::shared_ptr<Layer>, int64_t>> seen_;
};

}  // namespace

std::vector<Reference> Step::references() const {
  std::vector<Reference> found;
  for (const Item* arguments : {&positional, &keywords}) {
    for (const Item* leaf : arguments->leaves()) {
      if (const auto* reference = leaf->as<Reference>()) found.push_back(*reference);
    }
  }
  return found;
}

const Layer* Layer::part(std::string_view attribute) const {
  const auto found = std::ranges::find_if(parts, [&](const auto& part) { return part.first == attribute; });
  return found != parts.end() ? found->second.get() : nullptr;
}

const Layer* Layer::member(std::string_view member_name) const {
  const auto found = std::ranges::find(members, member_name, &Layer::name);
  return found != members.end() ? found->get() : nullptr;
}

std::shared_ptr<Layer> read_model(const Item& description, const Writer& writer) {
  return Reader(writer).read(description);
}

std::vector<std::string> schedule(Network& network) {
  std::map<std::pair<std::string, int64_t>, const Step*> makers;
  for (const Step& step : network.steps) makers[{step.layer->name, step.call}] = &step;
  std::set<Reference> given;
  for (const End& input : network.inputs) given.insert(input.source);

  std::vector<Step> order;
  std::set<std::string> missing;
  std::map<const Step*, bool> is_done;
  // Each entry is visited twice: to ask for its step's arguments, and, once they are there, to place the step.
  std::vector<std::pair<Reference, bool>> pending;
  for (auto end = network.outputs.rbegin(); end != network.outputs.rend(); ++end)
    pending.emplace_back(end->source, false);
  while (!pending.empty()) {
    const auto [wanted, is_ready] = pending.back();
    pending.pop_back();
    if (given.contains(wanted)) continue;
    const auto maker = makers.find({wanted.layer, wanted.call});
    if (maker == makers.end()) {
      missing.insert(wanted.layer);
    } else if (is_ready) {
      is_done[maker->second] = true;
      order.push_back(*maker->second);
    } else if (const auto [state, is_new] = is_done.emplace(maker->second, false); is_new) {
      pending.emplace_back(wanted, true);
      for (const Reference& argument : maker->second->references()) pending.emplace_back(argument, false);
    } else if (!state->second) {
      throw invalid("{} depends on itself", describe(*maker->second->layer));
    }
  }
  network.steps = std::move(order);
  return {missing.begin(), missing.end()};
}

std::string describe(const Layer& layer) { return fmt::format("layer {} ({})", quote(layer.name), escape(layer.kind)); }

}  // namespace stretto::keras
