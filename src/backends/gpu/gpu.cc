#include "backends/gpu/gpu.h"

#include "backends/gpu/memory_pool.h"
#include "base/error.h"

namespace stretto::gpu {

std::shared_ptr<Device> Gpu::device() {
  const std::lock_guard lock(pool_mutex_);
  std::shared_ptr<Device> pool = pool_.lock();
  if (!pool) pool_ = pool = with_memory_pool(driver_);
  return pool;
}

std::shared_ptr<Function> Gpu::function(const Source& source) {
  std::string text = source.text(driver_->dialect());
  const std::lock_guard lock(functions_mutex_);
  if (const auto found = functions_.find(text); found != functions_.end()) return found->second.function;
  Entry entry{source, load(text)};
  return functions_.emplace(std::move(text), std::move(entry)).first->second.function;
}

std::shared_ptr<Function> Gpu::load(const std::string& text) const {
  const std::string key = driver_->compiler() + '\n' + text;
  if (const std::optional<std::string> stored = files_.read(key)) {
    try {
      return driver_->load(*stored);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a driver may refuse what its forerunner made.
    }
  }
  const std::string binary = driver_->compile(text);
  files_.write(key, binary);
  return driver_->load(binary);
}

void Gpu::for_each_source(const std::function<void(const Source&)>& visit) const {
  const std::lock_guard lock(functions_mutex_);
  for (const auto& [text, entry] : functions_) visit(entry.source);
}

void Gpu::with_stream(const std::function<void(Stream&)>& work) {
  const std::lock_guard lock(stream_mutex_);
  if (!stream_) stream_ = driver_->make_stream();
  const StreamScope scope(*stream_);
  work(*stream_);
  stream_->synchronize();
}

Tensor Gpu::upload(const Tensor& x) {
  Tensor copy = allocate_on(*device(), x.dtype(), x.shape());
  if (x.count() > 0) with_stream([&](Stream& s) { s.upload(copy.mutable_bytes(), x.bytes(), x.byte_size()); });
  return copy;
}

}  // namespace stretto::gpu
