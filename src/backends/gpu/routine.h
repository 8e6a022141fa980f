// A generated kernel on its way from source to launch.
#pragma once

#include <initializer_list>
#include <memory>
#include <mutex>

#include "backends/gpu/gpu.h"
#include "backends/gpu/words.h"

namespace stretto::gpu {

/// A launch that lacks only its buffers.
struct Dispatch {
  std::shared_ptr<Function> function;
  int64_t groups = 0;
  int threads = kGroupSize;
  Words words;

  void operator()(Stream& stream, std::span<void* const> buffers) const {
    if (groups > 0) function->launch(stream, {groups, threads, buffers, words.values()});
  }
  void operator()(Stream& stream, std::initializer_list<const void*> buffers) const {
    (*this)(stream, std::span(const_cast<void* const*>(buffers.begin()), buffers.size()));
  }
};

/// A generated kernel whose buffers are a problem's four inputs and its output, in the form of a library's.
inline LibraryKernel as_kernel(std::string_view name, Dispatch dispatch) {
  return {name, 0, [dispatch = std::move(dispatch)](Stream& stream, const LibraryOperands& operands) {
            const auto& in = operands.inputs;
            dispatch(stream, {in[0], in[1], in[2], in[3], operands.output});
          }};
}

/// Compiled when it is first planned: a node that the planner settles on the host costs nothing. Copies share that.
class Routine {
 public:
  Routine(Gpu& gpu, Source source) : gpu_(&gpu), state_(std::make_shared<State>(std::move(source))) {}

  Dispatch in_groups(int64_t groups, Words words) const {
    const std::lock_guard lock(state_->mutex);
    if (!state_->function) state_->function = gpu_->function(state_->source);
    return {state_->function, checked_count(groups), state_->source.threads, std::move(words)};
  }
  /// One thread for each ITEM. The kernel must pass over those from `count` on.
  Dispatch over(int64_t count, Words words) const {
    return in_groups(ceil_div(checked_count(count), state_->source.threads), std::move(words));
  }

 private:
  struct State {
    explicit State(Source given) : source(std::move(given)) {}

    Source source;
    std::mutex mutex;
    std::shared_ptr<Function> function;
  };

  Gpu* gpu_;
  std::shared_ptr<State> state_;
};

}  // namespace stretto::gpu
