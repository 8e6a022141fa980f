#include "api/insight/agreement.h"

#include <algorithm>
#include <cmath>

#include "api/quantization/difference.h"
#include "ir/evaluate.h"

namespace stretto {
namespace {

// From a box alone to a box with its image, class and score.
constexpr int64_t kMinDetectionColumns = 4;
constexpr int64_t kMaxDetectionColumns = 7;

/// Bytes are mostly the steps of a quantised value, of which one more or less is a small error.
Tensor as_measured(const Tensor& x) {
  const bool is_byte = x.dtype() == DType::kI8 || x.dtype() == DType::kU8;
  return is_byte ? evaluate(op::Cast{DType::kF32}, {&x, 1})[0] : x;
}

bool detects(const Program& program) {
  bool found = false;
  program.for_each_node([&](const Node& node, const Backend*) {
    found = found || node.is_any<op::Nms, op::MulticlassNms, op::DetectionOutput>();
  });
  return found;
}

Tensor column(const Tensor& x, int64_t index) {
  return evaluate(op::Gather{x.rank() - 1}, std::vector{x, Tensor::of(DType::kI64, {}, Ints{index})})[0];
}

}  // namespace

double error_of(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return 1;
  quantization::Difference difference;
  difference.add(as_measured(actual), as_measured(expected));
  return difference.worst();
}

double output_error(const Tensor& actual, const Tensor& expected, const Program& program) {
  double worst = error_of(actual, expected);
  const int64_t columns = actual.rank() > 1 && actual.shape() == expected.shape() ? actual.shape().back() : 0;
  if (columns < kMinDetectionColumns || columns > kMaxDetectionColumns || !detects(program)) return worst;
  for (int64_t i = 0; i < columns; ++i) worst = std::max(worst, error_of(column(actual, i), column(expected, i)));
  return worst;
}

int64_t count_nans(const Tensor& x) {
  return is_float(x.dtype()) ? std::ranges::count_if(x.to_vector<float>(), [](float y) { return std::isnan(y); }) : 0;
}

double tolerance_for(std::string_view precision) {
  return precision == "f32" ? 1e-4 : precision == "f16" ? 2e-2 : 1e-1;
}

double tolerance_for(const Program& program) {
  double widest = tolerance_for("f32");
  const auto allow = [&](std::string_view precision) { widest = std::max(widest, tolerance_for(precision)); };
  program.for_each_node([&](const Node& node, const Backend*) {
    if (node.is_any<op::Quantize, op::Dequantize, op::Quantized>()) allow("int8");
    for (const Value* result : node.outputs()) {
      if (is_half(result->dtype()) && result->constant() == nullptr) allow(short_name(result->dtype()));
    }
  });
  return widest;
}

}  // namespace stretto
