// The names in each importer's table, from which docs/operators.md is made.
#pragma once

#include <set>
#include <string_view>

namespace stretto {

using OperatorNames = std::set<std::string_view>;

template <typename Table>
OperatorNames names_in(const Table& table) {
  OperatorNames names;
  for (const auto& entry : table) names.insert(entry.first);
  return names;
}

namespace onnx {
OperatorNames operator_names();
}  // namespace onnx

namespace torch {
OperatorNames operator_names();
}  // namespace torch

namespace tensorflow {
OperatorNames operator_names();
}  // namespace tensorflow

namespace keras {
OperatorNames layer_names();
OperatorNames operation_names();
}  // namespace keras

namespace paddle {
OperatorNames legacy_operator_names();
OperatorNames pir_operator_names();
}  // namespace paddle

}  // namespace stretto
