#include "api/insight/stand_ins.h"

#include <algorithm>

#include "base/text.h"

namespace stretto {
namespace {

class StandIn final : public CustomOperator {
 public:
  StandIn(std::string name, size_t output_count) : name_(std::move(name)), output_count_(output_count) {}

  const std::string& name() const override { return name_; }

  std::vector<Type> infer(std::span<const Tensor> inputs) const override {
    if (inputs.empty() || !inputs[0]) throw unsupported("the results of {} are unknown", escape(name_));
    return std::vector(std::max<size_t>(output_count_, 1), type_of(inputs[0]));
  }

  void run(std::span<const Tensor> /*inputs*/, std::span<const Tensor> /*outputs*/) const override {
    throw unsupported("the operator {} is not supported", escape(name_));
  }

 private:
  std::string name_;
  size_t output_count_;
};

/// Removes the text up to and including the first `separator`, or all of it, and gives what came before that.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
  return taken;
}

}  // namespace

// Every importer that takes custom operators words it alike: "the model uses 2 unsupported operators: Alpha (1 node),
// Beta before opset 7 (3 nodes); advice".
std::vector<std::string> unsupported_operators(const Error& refusal) {
  if (refusal.kind() != ErrorKind::kUnsupported) return {};
  std::string_view rest = refusal.what();
  take_until(rest, "the model uses ");
  if (take_until(rest, ": ").find(" unsupported operator") == std::string_view::npos) return {};
  std::vector<std::string> names;
  for (std::string_view list = take_until(rest, "; "); !list.empty();) {
    std::string_view entry = take_until(list, ", ");
    names.emplace_back(take_until(entry, " "));
  }
  return names;
}

CustomFactory stand_in_for(const std::string& name) {
  return
      [name](const std::vector<CustomAttribute>&, size_t outputs) { return std::make_shared<StandIn>(name, outputs); };
}

bool is_stand_in(const Node& node) {
  const auto* custom = node.as<op::Custom>();
  return custom != nullptr && dynamic_cast<const StandIn*>(custom->kernel.get()) != nullptr;
}

}  // namespace stretto
