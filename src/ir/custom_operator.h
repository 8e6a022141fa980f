// Operators that the user supplies.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/type.h"

namespace stretto {

/// The user's code, with the attributes of one node. It may be called from several threads at once.
class CustomOperator {
 public:
  virtual ~CustomOperator() = default;

  virtual const std::string& name() const = 0;
  /// The static types of the outputs. Only the inputs' types and shapes are read; an input may be absent.
  virtual std::vector<Type> infer(std::span<const Tensor> inputs) const = 0;
  virtual void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const = 0;
};

struct CustomAttribute {
  std::string name;
  std::variant<Tensor, std::string> value;
};

/// Makes the operator for a node with these attributes and this many outputs.
using CustomFactory = std::function<std::shared_ptr<const CustomOperator>(std::vector<CustomAttribute>, size_t)>;
using CustomFactories = std::map<std::string, CustomFactory, std::less<>>;

}  // namespace stretto
