#include "backends/gpu/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

namespace stretto::gpu::cuda {
namespace {

/// Enough for 32 images of 224 x 224 in float32. A stream that needs more waits, and uses its blocks again.
constexpr size_t kMostBlocks = 24;

class GraphRecording final : public Recording {
 public:
  GraphRecording(CudaStream& stream, std::shared_ptr<CUgraphExec_st> graph)
      : stream_(stream), graph_(std::move(graph)) {}

  void replay() override { driver().launch_graph(graph_.get(), stream_.queue()); }

 private:
  CudaStream& stream_;
  std::shared_ptr<CUgraphExec_st> graph_;
};

}  // namespace

CudaStream::CudaStream(std::shared_ptr<const Context> context, std::shared_ptr<PinnedPool> pinned)
    : context_(std::move(context)), pinned_(std::move(pinned)) {
  const ContextScope scope(*context_);
  CUstream stream = nullptr;
  // A blocking stream would take turns with the default one, where PyTorch works, and disable it during a capture.
  driver().create_stream(&stream, CU_STREAM_NON_BLOCKING);
  own_ = context_->own(stream, [](CUstream owned) { driver().destroy_stream.unchecked(owned); });
}

void CudaStream::begin(CallersStream callers) {
  scope_.emplace(*context_);
  current_ = callers ? static_cast<CUstream>(*callers) : own_.get();
  try {
    if (callers) check_callers_stream(current_);
  } catch (...) {
    scope_.reset();
    throw;
  }
}

void CudaStream::check_callers_stream(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().is_capturing(stream, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw invalid_argument("the stream is being captured into a CUDA graph, but a run has to wait for its results");
  }
  CUcontext owner = nullptr;
  driver().stream_context(stream, &owner);
  if (owner != context_->handle()) {
    throw invalid_argument("the stream does not belong to the primary context of {}", context_->name());
  }
}

void CudaStream::end() noexcept {
  if (std::exchange(busy_, false)) driver().synchronize.unchecked(current_);
  forget_copies();
  scope_.reset();
}

std::span<std::byte> CudaStream::stage(int64_t bytes) {
  if (room_ == 0) {
    if (blocks_.size() == kMostBlocks) synchronize();
    blocks_.push_back(pinned_->take());
    room_ = PinnedPool::kBlockBytes;
  }
  const std::span staged(blocks_.back().get() + PinnedPool::kBlockBytes - room_,
                         static_cast<size_t>(std::min(bytes, room_)));
  room_ -= round_up(std::ssize(staged), kAlignment);
  return staged;
}

void CudaStream::upload(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span<std::byte> staged = stage(bytes - done);
    std::memcpy(staged.data(), static_cast<const std::byte*>(from) + done, staged.size());
    driver().upload(device_pointer(to) + done, staged.data(), staged.size(), queue());
    done += std::ssize(staged);
  }
}

void CudaStream::download(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span<std::byte> staged = stage(bytes - done);
    driver().download(staged.data(), device_pointer(from) + done, staged.size(), queue());
    downloads_.push_back({static_cast<std::byte*>(to) + done, staged});
    done += std::ssize(staged);
  }
}

void CudaStream::copy(void* to, const void* from, int64_t bytes) {
  driver().copy(device_pointer(to), device_pointer(from), static_cast<size_t>(bytes), queue());
}

void CudaStream::synchronize() {
  driver().synchronize(current_);
  busy_ = false;
  for (const auto& [to, staged] : downloads_) std::memcpy(to, staged.data(), staged.size());
  forget_copies();
}

void CudaStream::forget_copies() noexcept {
  downloads_.clear();
  pinned_->give_back(blocks_);
  room_ = 0;
}

std::shared_ptr<CUgraph_st> CudaStream::capture(const std::function<void()>& work) {
  // A call whose effect the graph would lack now fails, on this thread alone.
  const CaptureModeScope strict(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  // Never the caller's stream: the default one cannot be captured, and another thread may be using any other.
  driver().begin_capture(own_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUstream outside = std::exchange(current_, own_.get());
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  current_ = outside;

  // Only this makes the stream usable again, also after a capture has gone wrong.
  CUgraph captured = nullptr;
  driver().end_capture(own_.get(), &captured);
  auto graph = context_->own(captured, [](CUgraph owned) { driver().destroy_graph.unchecked(owned); });
  if (failure) std::rethrow_exception(failure);
  return graph;
}

std::unique_ptr<Recording> CudaStream::record(const std::function<void()>& work) {
  try {
    const std::shared_ptr<CUgraph_st> graph = capture(work);
    CUgraphExec executable = nullptr;
    driver().instantiate(&executable, graph.get(), 0);
    return std::make_unique<GraphRecording>(
        *this, context_->own(executable, [](CUgraphExec owned) { driver().destroy_executable.unchecked(owned); }));
  } catch (const Error&) {
    // If capture was not the cause, running the work directly meets the same error.
    return nullptr;
  }
}

}  // namespace stretto::gpu::cuda
