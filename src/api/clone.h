// What each user of an engine has to itself: the values of the model's variables, and the choice of a stream.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "api/engine.h"

namespace stretto {

/// Safe to use from many threads. Its runs take turns only where the model has variables.
class Clone {
 public:
  /// Starts from the variables' initial values.
  explicit Clone(std::shared_ptr<Engine> engine);

  const std::shared_ptr<Engine>& engine() const { return engine_; }

  void reset();
  void set_stream(CallersStream stream);

  /// `inputs` are in the model's order, and `outputs` as for Program::run. Those that it allocates lie on the device if
  /// any input does. A failure leaves the state as it was.
  void run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, std::optional<int64_t> timeout_ms = {});
  /// Stops the runs that have begun, those that wait their turn included.
  void cancel() { canceller_.cancel(); }

  struct Rehearsal {
    std::shared_ptr<const Variant> variant;  ///< Holds the nodes that an observer has seen.
    std::vector<Tensor> outputs;
  };
  /// A run from the present state, which it leaves as it is.
  Rehearsal rehearse(std::span<const Tensor* const> inputs, Observer* observer = nullptr);

 private:
  RunOptions run_options(std::span<const Tensor* const> inputs, Canceller::Ticket ticket) const;
  std::vector<const Tensor*> with_state(std::span<const Tensor* const> inputs) const;

  std::shared_ptr<Engine> engine_;
  Canceller canceller_;
  std::mutex mutex_;
  std::vector<Tensor> state_;  ///< A run replaces these tensors, and never writes into them.
  CallersStream stream_;
};

}  // namespace stretto
