// An opened device, with the kernels that have been compiled for it. All engines on that device share it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "backends/gpu/driver.h"
#include "backends/gpu/kernel_files.h"
#include "backends/gpu/source.h"

namespace stretto::gpu {

/// Safe to use from many threads.
class Gpu {
 public:
  explicit Gpu(std::shared_ptr<Driver> driver, std::string cache_folder = KernelFiles::default_folder())
      : driver_(std::move(driver)), files_(std::move(cache_folder)) {}

  Driver& driver() const { return *driver_; }
  /// The driver with a memory pool, which lasts for as long as an engine or a tensor uses it.
  std::shared_ptr<Device> device();

  /// From memory, from the disk, or else from the compiler.
  std::shared_ptr<Function> function(const Source& source);
  /// Calls `visit` with the source of every kernel that has been asked for.
  void for_each_source(const std::function<void(const Source&)>& visit) const;

  /// Lends a stream for work outside any run, and waits for that work.
  void with_stream(const std::function<void(Stream&)>& work);
  Tensor upload(const Tensor& x);

 private:
  struct Entry {
    Source source;
    std::shared_ptr<Function> function;
  };

  std::shared_ptr<Function> load(const std::string& text) const;

  std::shared_ptr<Driver> driver_;
  KernelFiles files_;
  mutable std::mutex functions_mutex_;
  std::map<std::string, Entry> functions_;  ///< By their text.
  std::mutex pool_mutex_;
  std::weak_ptr<Device> pool_;
  std::mutex stream_mutex_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace stretto::gpu
