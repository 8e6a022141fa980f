// Matchers and tensors for the tests of the C++ interface.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <stretto/stretto.hpp>

namespace stretto::test {

// Matches a function that throws an Error of this kind whose message contains `text`.
inline auto fails_with(ErrorKind kind, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind), testing::Property(&Error::what, testing::HasSubstr(text))));
}

inline Tensor floats(const Shape& shape, const std::vector<float>& values) {
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  std::ranges::copy(values, tensor.values<float>().begin());
  return tensor;
}

inline std::vector<float> values_of(const Tensor& tensor) {
  const std::span values = tensor.values<float>();
  return {values.begin(), values.end()};
}

}  // namespace stretto::test
