#include "api/clone.h"

#include <algorithm>

namespace stretto {

Clone::Clone(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) { reset(); }

void Clone::reset() {
  std::vector<Tensor> initial(engine_->variables().size());
  std::ranges::transform(engine_->variables(), initial.begin(), &Variable::initial);
  const std::lock_guard lock(mutex_);
  state_.swap(initial);
}

void Clone::set_stream(CallersStream stream) {
  const std::lock_guard lock(mutex_);
  stream_ = stream;
}

RunOptions Clone::run_options(std::span<const Tensor* const> inputs, Canceller::Ticket ticket) const {
  return {.stream = stream_, .device_outputs = std::ranges::any_of(inputs, &Tensor::is_on_device), .ticket = ticket};
}

std::vector<const Tensor*> Clone::with_state(std::span<const Tensor* const> inputs) const {
  std::vector<const Tensor*> arguments(inputs.begin(), inputs.end());
  for (const Tensor& value : state_) arguments.push_back(&value);
  return arguments;
}

void Clone::run(std::span<const Tensor* const> inputs, std::span<Tensor> outputs, std::optional<int64_t> timeout_ms) {
  const Canceller::Ticket ticket = canceller_.ticket();
  std::unique_lock lock(mutex_);
  RunOptions options = run_options(inputs, ticket);
  options.timeout_ms = timeout_ms;
  if (state_.empty()) {
    lock.unlock();
    engine_->run(inputs, outputs, options);
    return;
  }
  std::vector<Tensor> results(outputs.begin(), outputs.end());
  results.resize(outputs.size() + state_.size());
  engine_->run(with_state(inputs), results, options);
  std::ranges::move(std::span(results).first(outputs.size()), outputs.begin());
  std::ranges::move(std::span(results).last(state_.size()), state_.begin());
}

Clone::Rehearsal Clone::rehearse(std::span<const Tensor* const> inputs, Observer* observer) {
  const std::lock_guard lock(mutex_);
  RunOptions options = run_options(inputs, canceller_.ticket());
  options.observer = observer;
  std::vector<Tensor> results(engine_->output_count() + state_.size());
  std::shared_ptr<const Variant> variant = engine_->run(with_state(inputs), results, options);
  results.resize(engine_->output_count());
  return {std::move(variant), std::move(results)};
}

}  // namespace stretto
