#include "api/insight/stand_ins.h"

#include <algorithm>

#include "base/error.h"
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

}  // namespace

CustomFactory stand_in_for(const std::string& name) {
  return
      [name](const std::vector<CustomAttribute>&, size_t outputs) { return std::make_shared<StandIn>(name, outputs); };
}

bool is_stand_in(const Node& node) {
  const auto* custom = node.as<op::Custom>();
  return custom != nullptr && dynamic_cast<const StandIn*>(custom->kernel.get()) != nullptr;
}

}  // namespace stretto
