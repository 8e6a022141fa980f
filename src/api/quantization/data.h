// Looks at the calibration batches as they stream past: refuses bad ones, and keeps a few.
#pragma once

#include <span>

#include "api/quantization/calibration.h"
#include "formats/model.h"

namespace stretto::quantization {

/// Data from which no range can be learnt would give a model that runs, and is wrong.
class DataCheck {
 public:
  explicit DataCheck(const std::vector<Port>& ports) : ports_(ports), inputs_(ports.size()) {}

  /// Throws for a batch that does not suit the inputs, or holds a NaN. An infinity may be a mask's, and passes.
  void add(const Batch& batch);
  /// Throws if the data, as a whole, was empty or constant.
  void finish() const;

  /// An input of the latest batch that holds an infinity; empty if none does.
  const std::string& infinite_input() const { return infinite_input_; }

 private:
  struct Input {
    int64_t widest_row = 0;
    std::optional<double> first_element;
    bool varies = false;
  };

  const std::vector<Port>& ports_;
  std::vector<Input> inputs_;
  size_t batches_ = 0;
  std::string infinite_input_;
};

/// Keeps as many batches as fit, but at least one, spread evenly over a stream of unknown length.
class Sample {
 public:
  Sample(size_t max_batches, int64_t max_bytes) : max_batches_(max_batches), max_bytes_(max_bytes) {}

  void offer(Batch batch);
  /// In such an order that the first few are spread evenly too.
  std::span<const Batch> batches() const { return kept_; }
  size_t offered() const { return offered_; }

 private:
  size_t max_batches_;
  int64_t max_bytes_;
  size_t offered_ = 0;
  std::vector<Batch> kept_;
  std::vector<uint64_t> ranks_;  ///< Of those, ascending.
};

int64_t byte_size(std::span<const Batch> batches);

}  // namespace stretto::quantization
