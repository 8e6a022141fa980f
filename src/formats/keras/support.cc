#include "formats/keras/support.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "formats/keras/call.h"

namespace stretto::keras {
namespace {

using Role = Layer::Role;

constexpr std::string_view kAdvice =
    "Stretto never executes Python code from a file. Exporting a SavedModel works, since that records what the code "
    "computes: call model.export(folder), and open the folder";

/// Built-in layers that Stretto leaves out, and why.
constexpr auto kRefused = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"StringLookup TextVectorization Hashing HashedCrossing DenseFeatures", "works on strings"},
    {"ClassMethod InstanceMethod InstanceProperty", "works on ragged or sparse tensors"},
    {"TFSMLayer", "refers to a SavedModel, which Stretto can open by itself"},
});

/// Options that say nothing about inference, or that the scope deals with for every layer.
constexpr std::string_view kGeneralOptions =
    "name trainable dtype autocast training mask batch_input_shape batch_shape input_shape input_dtype function seed "
    "dropout recurrent_dropout lora_rank lora_alpha rng_type";

bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::count(split_words(words), word) > 0;
}

bool is_general(std::string_view option) {
  return has_word(kGeneralOptions, option) || option.ends_with("_initializer") || option.ends_with("_regularizer") ||
         option.ends_with("_constraint");
}

/// Each release adds options, which are off by default.
bool is_off(const Item& value) { return value.is_none() || (value.as<bool>() != nullptr && !value.flag()); }

std::string unknown_option(const Layer& layer, const Item& keywords) {
  if (layer.definition->parameters.ends_with("...")) return "";
  const std::vector<Parameter> parameters = parameters_of(*layer.definition);
  for (const Item* options : {&layer.config, &keywords}) {
    for (const auto& entry : options->entries()) {
      const auto is_it = [&](const Parameter& known) { return std::ranges::count(known.spellings, entry.first) > 0; };
      if (!is_off(entry.second) && !is_general(entry.first) && std::ranges::none_of(parameters, is_it))
        return entry.first;
    }
  }
  return "";
}

class Survey {
 public:
  void visit(const Network& network) {
    for (const Step& step : network.steps) visit(*step.layer, step.keywords, describe(*step.layer));
  }

  void report() const {
    if (faults_.empty()) return;
    std::string list;
    for (const std::string& fault : faults_) list += fmt::format("{}{}", list.empty() ? "" : "; ", fault);
    throw unsupported("{}{}{}", list, needs_code_ ? ". " : "", needs_code_ ? kAdvice : "");
  }

 private:
  void visit(const Layer& layer, const Item& keywords, const std::string& place) {
    const std::string fault = fault_of(layer, keywords);
    if (!fault.empty() && faulty_.insert(&layer).second) faults_.push_back(fmt::format("{} {}", place, fault));
    if (!visited_.insert(&layer).second) return;
    for (const auto& [attribute, part] : layer.parts) {
      visit(*part, {}, fmt::format("the {} {} of {}", attribute, quote(part->kind), place));
    }
    if (is_model(layer)) return visit(layer.network);
    for (const auto& cell : layer.members) visit(*cell, {}, fmt::format("the cell {} of {}", quote(cell->kind), place));
  }

  std::string fault_of(const Layer& layer, const Item& keywords) {
    if (layer.definition != nullptr) {
      const std::string option = unknown_option(layer, keywords);
      if (option.empty()) return policy_name(layer).find("_from_") != std::string::npos ? "is quantised" : "";
      needs_code_ = true;  // In an .h5 file, it may well be a custom class of the same name.
      return fmt::format("has the option {}, which is not supported", quote(option));
    }
    for (const auto& [kinds, reason] : kRefused) {
      if (layer.role == Role::kLayer && has_word(kinds, layer.kind)) return std::string(reason);
    }
    if (layer.kind == "TensorFlowOpLayer") {
      return fmt::format("applies {}, which is not supported", quote(layer.config["node_def"]["op"].text("")));
    }
    needs_code_ = true;
    if (layer.role == Role::kOperation) return "is not supported";
    if (layer.role == Role::kLayer && function_of(layer) != layer.kind) {
      return fmt::format("applies tf.{}, which is not supported", escape(function_of(layer)));
    }
    return layer.kind == "Lambda" ? "is Python code" : "is custom code";
  }

  std::vector<std::string> faults_;
  std::set<const Layer*> visited_;
  std::set<const Layer*> faulty_;
  bool needs_code_ = false;
};

}  // namespace

void check_support(const Network& network) {
  Survey survey;
  survey.visit(network);
  survey.report();
}

Error custom_model(const Layer& model) {
  return unsupported("the model is of the custom class {}. {}", quote(model.kind), kAdvice);
}

}  // namespace stretto::keras
