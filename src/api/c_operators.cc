// The C interface: custom operators.
#include <algorithm>

#include "api/handles.h"
#include "base/text.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

struct Attribute {
  std::string name;
  stretto_tensor tensor;  ///< Absent for text.
  std::string text;
};

}  // namespace

struct stretto_call {  // NOLINT(readability-identifier-naming): stretto.h names it.
  const std::vector<Attribute>& attributes;
  bool is_fallback;
  std::vector<stretto_tensor> inputs;
  std::optional<std::vector<std::optional<stretto::Type>>> declared;  ///< Only in the shape rule.
  std::vector<stretto_tensor> outputs;                                ///< Only in the kernel.
  std::string error;
};

namespace {

/// The name under which PyTorch's importers look for the operator that stands for all those that they lack.
constexpr const char* kFallback = "*";

struct Callbacks {
  std::string name;
  stretto_callback shape_rule;
  stretto_callback kernel;
  std::shared_ptr<void> user_data;
  bool is_fallback;
};

class CallbackOperator final : public CustomOperator {
 public:
  CallbackOperator(Callbacks callbacks, std::vector<CustomAttribute> attributes, size_t output_count)
      : callbacks_(std::move(callbacks)), output_count_(output_count) {
    for (CustomAttribute& attribute : attributes) {
      Attribute& kept = attributes_.emplace_back(Attribute{std::move(attribute.name)});
      if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) {
        kept.tensor.tensor = tensor->aligned();
      } else {
        kept.text = std::get<std::string>(std::move(attribute.value));
        if (callbacks_.is_fallback && kept.name == "operator") callbacks_.name = kept.text;
      }
    }
  }

  const std::string& name() const override { return callbacks_.name; }

  std::vector<Type> infer(std::span<const Tensor> inputs) const override {
    stretto_call call{attributes_, callbacks_.is_fallback};
    auto& declared = call.declared.emplace(call.is_fallback ? 0 : output_count_);
    for (const Tensor& input : inputs) {
      call.inputs.push_back(
          {input && !call.is_fallback ? Tensor::borrow(input.dtype(), input.shape(), nullptr) : input});
    }
    invoke(callbacks_.shape_rule, "shape rule", call);
    std::vector<Type> types;
    for (const std::optional<Type>& type : declared) {
      if (!type) throw invalid_argument("the shape rule of {} did not declare output {}", quote(name()), types.size());
      types.push_back(*type);
    }
    return types;
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override {
    stretto_call call{attributes_, callbacks_.is_fallback};
    for (const Tensor& input : inputs) call.inputs.push_back({input});
    for (const Tensor& output : outputs) call.outputs.push_back({output});
    invoke(callbacks_.kernel, "kernel", call);
  }

 private:
  void invoke(stretto_callback callback, std::string_view role, stretto_call& call) const {
    const int status = callback(&call, callbacks_.user_data.get());
    if (status == STRETTO_OK) return;
    const bool known = status > STRETTO_OK && status <= STRETTO_INTERNAL;
    throw Error(
        known ? static_cast<ErrorKind>(status) : ErrorKind::kInternal,
        fmt::format("the {} of {} failed{}{}", role, quote(name()), call.error.empty() ? "" : ": ", call.error));
  }

  Callbacks callbacks_;
  std::vector<Attribute> attributes_;
  size_t output_count_;
};

const Attribute* attribute_at(const stretto_call* call, size_t index) {
  return index < stretto_call_attribute_count(call) ? &call->attributes[index] : nullptr;
}

/// Only the fallback may leave a size open, as -1.
Type declared_type(stretto_dtype dtype, IntSpan sizes, bool is_fallback) {
  Ints known(sizes.begin(), sizes.end());
  if (is_fallback) std::ranges::replace(known, -1, 0);
  Type type = type_of(checked_type(dtype, known.data(), known.size()));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] < 0) type.shape[axis] = Dim::symbol("?");
  }
  return type;
}

}  // namespace

stretto_status stretto_options_add_operator(stretto_options* options, const char* name, stretto_callback shape_rule,
                                            stretto_callback kernel, void* user_data, void (*release)(void*)) {
  return guarded([&] {
    const std::shared_ptr<void> owner = own_user_data(user_data, release);
    const Callbacks callbacks{required(name, "name"), required(shape_rule, "shape_rule"), required(kernel, "kernel"),
                              owner, std::string_view(name) == kFallback};
    required(options, "options")->options.import.operators[name] = [callbacks](std::vector<CustomAttribute> attributes,
                                                                               size_t output_count) {
      return std::make_shared<CallbackOperator>(callbacks, std::move(attributes), output_count);
    };
  });
}

size_t stretto_call_input_count(const stretto_call* call) { return call != nullptr ? call->inputs.size() : 0; }

const stretto_tensor* stretto_call_input(const stretto_call* call, size_t index) {
  return index < stretto_call_input_count(call) && call->inputs[index].tensor ? &call->inputs[index] : nullptr;
}

size_t stretto_call_attribute_count(const stretto_call* call) { return call != nullptr ? call->attributes.size() : 0; }

const char* stretto_call_attribute_name(const stretto_call* call, size_t index) {
  const Attribute* attribute = attribute_at(call, index);
  return attribute != nullptr ? attribute->name.c_str() : nullptr;
}

const stretto_tensor* stretto_call_attribute_tensor(const stretto_call* call, size_t index) {
  const Attribute* attribute = attribute_at(call, index);
  return attribute != nullptr && attribute->tensor.tensor ? &attribute->tensor : nullptr;
}

const char* stretto_call_attribute_text(const stretto_call* call, size_t index) {
  const Attribute* attribute = attribute_at(call, index);
  return attribute != nullptr && !attribute->tensor.tensor ? attribute->text.c_str() : nullptr;
}

size_t stretto_call_output_count(const stretto_call* call) {
  if (call == nullptr) return 0;
  return call->declared ? call->declared->size() : call->outputs.size();
}

stretto_status stretto_call_declare_output(stretto_call* call, size_t index, stretto_dtype dtype, const int64_t* shape,
                                           size_t rank) {
  const stretto_status status = guarded([&] {
    auto& declared = required(call, "call")->declared;
    if (!declared) throw invalid_argument("only the shape rule can declare an output");
    if (call->is_fallback && index == declared->size()) declared->emplace_back();
    if (index >= declared->size()) {
      throw invalid_argument("cannot declare output {} of a node with {}", index,
                             plural(std::ssize(*declared), "output"));
    }
    (*declared)[index] = declared_type(dtype, required_span(shape, rank, "shape"), call->is_fallback);
  });
  if (status != STRETTO_OK) stretto_call_set_error(call, stretto_last_error());
  return status;
}

stretto_tensor* stretto_call_output(stretto_call* call, size_t index) {
  return index < stretto_call_output_count(call) && !call->declared ? &call->outputs[index] : nullptr;
}

void stretto_call_set_error(stretto_call* call, const char* message) {
  if (call != nullptr && message != nullptr) guarded([&] { call->error = message; });
}
