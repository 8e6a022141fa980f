// The tables of layers and operations. To add one, write a converter in layers/ or operations/, and list it at the end
// of that file.
#pragma once

#include <span>
#include <string_view>

#include "formats/keras/network.h"

namespace stretto {
class Builder;
}

namespace stretto::keras {

class Call;

/// What a converter returns: one or more tensors, with or without masks.
struct Results : Flows {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(Value* value) : Flows{{value}} {}
  Results(Flow flow) : Flows{flow} {}
  Results(Flows flows) : Flows(std::move(flows)) {}
  Results(const std::vector<Value*>& values) {
    for (Value* value : values) push_back({value});
  }
  // NOLINTEND(google-explicit-constructor)
};

using Converter = Results (*)(Builder& b, const Call& call);

/// A layer's weights, in the order in which Keras makes them. "cell/kernel" belongs to the attribute "cell".
struct WeightNames {
  std::vector<std::string> trainable;
  std::vector<std::string> fixed;
};

/// Whether the first input's mask goes to the first output, where the converter gives that none.
enum Masking { kDropsMask, kKeepsMask };

struct Definition {
  /// Separated by spaces. An operation has the name of its class in keras.ops, and that of its function in TensorFlow.
  std::string_view kinds;
  Converter convert;
  /// The call's arguments in order, and then the options in the configuration: "x|input axis=-1 keepdims". Spellings
  /// after the first are other versions'; a default is in JSON; "*rest" takes all further positional arguments; "..."
  /// accepts any option.
  std::string_view parameters;
  Masking masking = kDropsMask;
  WeightNames (*weights)(const Item& config) = nullptr;
};

using Definitions = std::span<const Definition>;

Definitions activation_layers();
Definitions attention_layers();
Definitions category_layers();
Definitions convolution_layers();
Definitions core_layers();
Definitions image_layers();
Definitions merging_layers();
Definitions normalization_layers();
Definitions pooling_layers();
Definitions recurrent_layers();
Definitions reshaping_layers();
Definitions spectrogram_layers();
Definitions wrapper_layers();

Definitions activation_operations();
Definitions elementwise_operations();
Definitions indexing_operations();
Definitions network_operations();
Definitions reduction_operations();
Definitions shape_operations();
Definitions tensorflow_operations();

// These give null for what is not supported.
const Definition* find_layer(std::string_view kind);
const Definition* find_activation(std::string_view function);
const Definition* find_operation(std::string_view kind);
/// By the layer's kind, role and configuration.
const Definition* find_definition(const Layer& layer);

bool is_model(const Layer& layer);
/// The function that a TFOpLambda applies, without "compat.v1."; the kind of any other layer.
std::string function_of(const Layer& layer);
/// The pieces between the separators, but for empty ones.
std::vector<std::string_view> split_words(std::string_view text, char separator = ' ');

/// "kernel", and "bias" if it has one.
WeightNames kernel_and_bias(const Item& config);

}  // namespace stretto::keras
