#include "api/quantization/data.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/inputs.h"
#include "base/error.h"
#include "base/text.h"

namespace stretto::quantization {
namespace {

// A picture has no more channels than this, and an input such as an image's size no more numbers for each sample.
constexpr int64_t kFew = 4;
// 2^64 over the golden ratio. Its multiples that come out least are evenly spaced, yet by no one stride, which would
// pick a single class from data whose classes take turns.
constexpr uint64_t kGoldenFraction = 0x9E3779B97F4A7C15;

/// Whether it is a picture of one colour, which scaling has given another number in each channel.
bool is_blank_picture(const std::vector<double>& values, IntSpan shape) {
  const Ints strides = dense_strides(shape);
  for (size_t axis = 0; shape.size() >= 3 && axis < shape.size(); ++axis) {
    const int64_t channels = shape[axis];
    if (channels > kFew || std::ssize(values) < kFew * kFew * channels) continue;
    int64_t i = 0;
    while (i < std::ssize(values) && values[i] == values[i / strides[axis] % channels * strides[axis]]) ++i;
    if (i == std::ssize(values)) return true;
  }
  return false;
}

}  // namespace

void DataCheck::add(const Batch& batch) {
  ++batches_;
  infinite_input_.clear();
  check_inputs(ports_, addresses_of(batch));
  for (size_t i = 0; i < batch.size(); ++i) {
    const Tensor& tensor = batch[i];
    if (tensor.count() == 0) continue;
    const std::vector<double> values = tensor.to_vector<double>();
    if (std::ranges::any_of(values, [](double x) { return std::isnan(x); })) {
      throw bad_input("input {} holds a NaN", quote(ports_[i].name));
    }
    if (std::ranges::any_of(values, [](double x) { return std::isinf(x); })) infinite_input_ = ports_[i].name;

    Input& input = inputs_[i];
    const int64_t row = tensor.rank() > 1 ? tensor.count() / tensor.shape()[0] : tensor.count();
    input.widest_row = std::max(input.widest_row, row);
    if (!input.first_element) input.first_element = values[0];
    // A few numbers may well be alike in one batch, so long as they change in another.
    const double usual = row > kFew ? values[0] : *input.first_element;
    input.varies = input.varies || (std::ranges::count(values, usual) < std::ssize(values) &&
                                    !is_blank_picture(values, tensor.shape()));
  }
}

void DataCheck::finish() const {
  if (batches_ == 0) throw bad_input("the calibration data is empty: there is not one batch");
  int64_t widest = 0;
  for (const Input& input : inputs_) widest = std::max(widest, input.widest_row);
  if (widest == 0) throw bad_input("the calibration data is empty: its batches have no elements");

  // Masks and states are often constant, but some input of substance must not be.
  std::vector<std::string> constant;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].widest_row <= (widest > kFew ? kFew : 0)) continue;
    if (inputs_[i].varies) return;
    constant.push_back(ports_[i].name);
  }
  throw bad_input("the calibration data is constant: no batch has any variety in {} {}; give the model real inputs",
                  constant.size() > 1 ? "the inputs" : "input", quote_all(constant));
}

void Sample::offer(Batch batch) {
  const uint64_t rank = offered_++ * kGoldenFraction;
  const auto place = std::ranges::upper_bound(ranks_, rank);
  kept_.insert(kept_.begin() + (place - ranks_.begin()), std::move(batch));
  ranks_.insert(place, rank);
  while (kept_.size() > 1 && (kept_.size() > max_batches_ || byte_size(kept_) > max_bytes_)) {
    kept_.pop_back();
    ranks_.pop_back();
  }
}

int64_t byte_size(std::span<const Batch> batches) {
  int64_t bytes = 0;
  for (const Batch& batch : batches) {
    for (const Tensor& tensor : batch) bytes += tensor.byte_size();
  }
  return bytes;
}

}  // namespace stretto::quantization
