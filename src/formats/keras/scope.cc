#include "formats/keras/scope.h"

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "formats/keras/call.h"

namespace stretto::keras {
namespace {

// A typical layer's share of the limit on inlining, which nested models that each call the next twice soon reach.
constexpr int64_t kNodesPerCall = 5;

// Until then, Keras 3 overrode what a functional model recorded.
constexpr Version kRecordedTrainingHolds{3, 16};
// MultiHeadAttention takes the masks off its inputs. Until then, a model recorded each layer's mask, which hid that.
constexpr Version kStrippingShows{3, 16};

Flow look_up(const std::map<Reference, Flow>& known, const Reference& reference) {
  const auto found = known.find(reference);
  if (found == known.end()) throw invalid("the layer {} has no output {}", quote(reference.layer), reference.output);
  return found->second;
}

bool drops_at_random(const Layer& layer) {
  return layer.config["dropout"].real(0) > 0 || layer.config["recurrent_dropout"].real(0) > 0;
}

/// The layer itself, or a direction of a Bidirectional.
bool keeps_state(const Layer& layer) {
  return layer.config["stateful"].flag() ||
         std::ranges::any_of(layer.parts, [](const auto& part) { return part.second->config["stateful"].flag(); });
}

/// Three layers only learnt to pass a mask on in Keras 3.
bool loses_mask(const Layer& layer, Version version) {
  return version < kKeras3 && (layer.kind == "Normalization" || layer.kind == "Rescaling" || layer.kind == "Identity");
}

}  // namespace

Flows Scope::run(Builder& b, const Network& network, const Flows& inputs) {
  if (inputs.size() != network.inputs.size()) {
    throw invalid("it takes {}, but is given {}", plural(std::ssize(network.inputs), "input"), inputs.size());
  }
  std::map<Reference, Flow> known;
  for (size_t i = 0; i < inputs.size(); ++i) known[network.inputs[i].source] = inputs[i];
  for (const Step& step : network.steps) {
    const Origin outer = b.origin();
    b.set_origin(
        {outer.name.empty() ? step.layer->name : outer.name + '/' + step.layer->name, function_of(*step.layer)});
    int64_t index = 0;
    for (const Flow& output : run_step(b, step, known))
      known.emplace(Reference{step.layer->name, step.call, index++}, output);
    if (step.layer->kind == "MultiHeadAttention" && file_.writer.version >= kStrippingShows) {
      for (const Reference& input : step.references()) known.at(input).mask = nullptr;
    }
    b.set_origin(outer);
  }
  Flows outputs;
  for (const End& output : network.outputs) outputs.push_back(look_up(known, output.source));
  return outputs;
}

Flows Scope::run_step(Builder& b, const Step& step, const std::map<Reference, Flow>& known) {
  const auto resolve = [&](const Item& item) {
    return item.as<Reference>() != nullptr ? std::optional(Item(look_up(known, *item.as<Reference>()))) : std::nullopt;
  };
  try {
    const bool outer = is_training_;
    const Version version = file_.writer.version;
    if (version < kKeras3 || version >= kRecordedTrainingHolds) is_training_ = step.keywords["training"].flag(outer);
    Flows outputs = apply(b, *step.layer, step.positional.mapped(resolve).list(), step.keywords.mapped(resolve));
    is_training_ = outer;
    return outputs;
  } catch (const Error& error) {
    throw error.within(describe(*step.layer));
  }
}

Flows Scope::apply(Builder& b, const Layer& layer, const Item::List& positional, const Item& keywords) {
  check_inlining(++calls_ * kNodesPerCall);
  if (is_training_ && drops_at_random(layer)) throw unsupported("it is called with training=True, so it is random");
  // A cell builds its activations in graphs of their own, which no state may enter or leave.
  if (&b.graph() != &graph_ && keeps_state(layer)) throw unsupported("its activation is stateful");
  const Call call(b, *this, layer, positional, keywords);
  Results results = layer.definition->convert(b, call);
  if (results.empty()) throw invalid("{} has no outputs", describe(layer));
  calls_ += std::ssize(results) - 1;  // Each part of a split costs as much as a call.
  if (layer.definition->masking == kKeepsMask && results.at(0).mask == nullptr) results[0].mask = call.mask();
  if (loses_mask(layer, file_.writer.version)) results.at(0).mask = nullptr;
  return Flows(std::move(results));
}

Value*& Scope::state(const Layer& layer, size_t index, const Type& type) {
  Value**& slot = owners_[{&layer, index}];
  if (slot == nullptr) {
    if (!is_static(type.shape))
      throw invalid("a stateful layer needs a fixed batch size, but its state is {}", describe(type));
    slot = &states_.emplace_back(graph_.add_input(fmt::format("{}/state_{}", layer.name, states_.size()), type));
  }
  return *slot;
}

}  // namespace stretto::keras
