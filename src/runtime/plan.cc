#include "runtime/plan.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/interrupt.h"
#include "runtime/device_context.h"
#include "runtime/observer.h"

namespace stretto {
namespace {

using Steps = std::span<const Plan::Step>;

void* resolve(const Plan::Address& address, const Context& context) {
  const uintptr_t at = reinterpret_cast<uintptr_t>(context.bases[address.base]) + address.offset;
  return reinterpret_cast<void*>(at);  // NOLINT(performance-no-int-to-ptr)
}

void call(const Plan::Step& step, const Frame& frame) {
  try {
    step.call.run(frame);
  } catch (const Error& error) {
    throw step.node != nullptr ? blame_inputs(error, *step.node) : error;
  }
}

std::vector<Tensor> copy_results(const Plan::Step& step, const Frame& frame) {
  std::vector<Tensor> copies;
  for (size_t i = 0; i < step.results.size(); ++i) {
    const Tensor& copy = copies.emplace_back(step.results[i].dtype(), step.results[i].shape());
    if (frame.stream == nullptr) {
      std::copy_n(frame.output<std::byte>(i), copy.byte_size(), copy.mutable_bytes());
    } else if (copy.count() > 0) {
      frame.stream->download(copy.mutable_bytes(), frame.outputs[i], copy.byte_size());
      frame.stream->synchronize();
    }
  }
  return copies;
}

void call_observed(const Plan::Step& step, const Frame& frame, Observer& observer) {
  const auto time_when_idle = [&] {
    if (frame.stream != nullptr) frame.stream->synchronize();
    return Observer::Clock::now();
  };
  const auto start = time_when_idle();
  call(step, frame);
  const auto end = time_when_idle();
  const std::vector<Tensor> copies = observer.wants_elements() ? copy_results(step, frame) : std::vector<Tensor>();
  observer.after_node({*step.node, step.call.name, step.flops, start, end, copies.empty() ? step.results : copies});
}

/// Each step's, which last until the next are made in this context.
std::span<const Frame> make_frames(Steps steps, const Execution& execution, Stream* stream) {
  Context& context = execution.context;
  context.operands.clear();
  for (const Plan::Step& step : steps) {
    for (const Plan::Address& address : step.operands) context.operands.push_back(resolve(address, context));
  }
  context.frames.clear();
  std::span<void* const> left = context.operands;
  for (const Plan::Step& step : steps) {
    const std::span<void* const> operands = left.first(step.operands.size());
    context.frames.push_back({operands.first(step.input_count), operands.subspan(step.input_count),
                              static_cast<std::byte*>(resolve(step.scratch, context)), execution.team, stream,
                              resolve(step.fault, context)});
    left = left.subspan(operands.size());
  }
  return context.frames;
}

/// The observer sees the layers one after another, each with its share of the time that they took together.
void report_shares(Steps steps, std::span<const LineProgress> progress, Observer::Clock::time_point start,
                   Observer& observer) {
  const Observer::Clock::duration whole = Observer::Clock::now() - start;
  std::array<double, kMaxDepth> shares{};
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const LineProgress& thread : progress) shares[i] += static_cast<double>(thread.time[i].count());
  }
  const double total = std::max(std::reduce(shares.begin(), shares.end()), 1.0);
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto end = start + std::chrono::duration_cast<Observer::Clock::duration>(whole * (shares[i] / total));
    observer.after_node({*steps[i].node, steps[i].call.name, steps[i].flops, start, end, steps[i].results});
    start = end;
  }
}

void call_depth_first(Steps steps, std::span<const Frame> frames, const Execution& execution) {
  std::array<const Linewise*, kMaxDepth> layers{};
  std::ranges::transform(steps, layers.begin(), [](const Plan::Step& step) { return step.call.lines.get(); });
  std::vector<LineProgress>& progress = execution.context.progress;
  progress.resize(execution.team.threads());
  const auto start = Observer::Clock::now();
  run_depth_first(std::span(layers).first(steps.size()), frames, progress, execution.observer != nullptr);
  if (execution.observer != nullptr) report_shares(steps, progress, start, *execution.observer);
}

void run_steps(Steps left, const Execution& execution, Stream* stream = nullptr) {
  while (!left.empty()) {
    if (stream == nullptr) check_interrupt();
    const Steps steps = left.first(left[0].depth);
    left = left.subspan(steps.size());
    const std::span<const Frame> frames = make_frames(steps, execution, stream);
    if (steps.size() > 1) {
      call_depth_first(steps, frames, execution);
    } else if (execution.observer != nullptr && steps[0].node != nullptr) {
      call_observed(steps[0], frames[0], *execution.observer);
    } else {
      call(steps[0], frames[0]);
    }
  }
}

/// One run of a plan that has steps for a device.
class DeviceRun {
 public:
  DeviceRun(const Plan& plan, const Execution& execution, DeviceContext& context, DeviceContext::Recordings* recordings)
      : plan_(plan),
        execution_(execution),
        stream_(context.stream()),
        faults_(context.faults),
        recordings_(recordings) {}

  void run() {
    faults_.assign(plan_.checked_steps.size(), {});
    const StreamScope scope(stream_, execution_.stream);
    if (!faults_.empty()) stream_.upload(faults_on_device(), faults_.data(), fault_bytes());
    for (Steps left = plan_.steps; !left.empty();) {
      const Plan::Worker worker = left[0].worker;
      const Steps steps(left.begin(), std::ranges::find_if(left, [&](const auto& s) { return s.worker != worker; }));
      left = left.subspan(steps.size());
      if (worker == Plan::Worker::kHost) wait();
      worker == Plan::Worker::kDevice ? replay(steps) : run(steps, worker == Plan::Worker::kHost ? nullptr : &stream_);
    }
    wait();
  }

 private:
  void* faults_on_device() const { return execution_.context.bases[Plan::Address::kDeviceArena]; }
  int64_t fault_bytes() const { return std::ssize(std::as_bytes(std::span(faults_))); }

  void run(Steps steps, Stream* stream) const { run_steps(steps, execution_, stream); }

  void replay(Steps steps) {
    if (recordings_ == nullptr) return run(steps, &stream_);
    if (replayed_ == recordings_->size()) recordings_->push_back(stream_.record([&] { run(steps, &stream_); }));
    Recording* recording = (*recordings_)[replayed_++].get();
    recording != nullptr ? recording->replay() : run(steps, &stream_);
  }

  void wait() const {
    if (!faults_.empty()) stream_.download(faults_.data(), faults_on_device(), fault_bytes());
    stream_.synchronize();
    for (size_t i = 0; i < faults_.size(); ++i) {
      const Plan::Step& step = plan_.steps[plan_.checked_steps[i]];
      if (faults_[i].raised != 0) throw blame_inputs(step.call.explain(faults_[i]), *step.node);
    }
  }

  const Plan& plan_;
  const Execution& execution_;
  Stream& stream_;
  std::vector<Fault>& faults_;
  DeviceContext::Recordings* recordings_;
  size_t replayed_ = 0;
};

}  // namespace

void Plan::run(std::span<const Tensor* const> inputs, std::span<const Tensor> results,
               const Execution& execution) const {
  Context& context = execution.context;
  if (execution.observer != nullptr) execution.observer->before_plan(*this);
  context.bases.assign({nullptr, context.arena(arena_bytes), nullptr});
  for (const Tensor* input : inputs) context.bases.push_back(input->mutable_bytes());
  for (const Tensor& result : results) context.bases.push_back(result.mutable_bytes());
  if (!device) return run_steps(steps, execution);

  DeviceContext& on_device = context.on(device);
  context.bases[Address::kDeviceArena] = on_device.arena(device_arena_bytes);
  context.key.assign({serial});
  const auto add_to_key = [&](const Tensor& x) {
    if (x.is_on_device()) context.key.push_back(reinterpret_cast<intptr_t>(x.bytes()));
  };
  for (const Tensor* input : inputs) add_to_key(*input);
  std::ranges::for_each(results, add_to_key);
  DeviceRun(*this, execution, on_device, execution.observer == nullptr ? on_device.recordings(context.key) : nullptr)
      .run();
}

Error blame_inputs(const Error& error, const Node& node) {
  const ErrorKind kind = error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kBadInput : error.kind();
  return Error(kind, error.what()).within(describe(node.origin()));
}

void bind_sizes(const op::ReadSizes& read, const Tensor& x, Bindings& bindings) {
  const Ints values = x.to_vector<int64_t>();
  if (values.size() != read.symbols.size())
    throw bad_input("expected {} sizes, got {}", read.symbols.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (read.natural && (values[i] < 0 || values[i] > kMaxSize))
      throw bad_input("{} is not a possible size", values[i]);
    bindings[read.symbols[i]] = values[i];
  }
}

}  // namespace stretto
