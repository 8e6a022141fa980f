// The OpenCL driver, watched, and with a library that a test makes up.
#pragma once

#include "backends/gpu/backend.h"
#include "backends/gpu/modules.h"
#include "runtime/runner.h"

namespace stretto::test {

class Spy final : public gpu::Driver {
 public:
  std::string name() const override { return real_.name(); }
  std::unique_ptr<Stream> make_stream() override { return real_.make_stream(); }
  void check_address(const void* address, int64_t bytes) const override { real_.check_address(address, bytes); }
  gpu::Dialect dialect() const override { return real_.dialect(); }
  std::string compiler() const override { return real_.compiler(); }

  std::shared_ptr<std::byte> allocate(int64_t bytes) override {
    if (bytes > *room) throw over_limit("the spy is out of memory");
    ++allocations;
    *room -= bytes;
    const std::shared_ptr<std::byte> memory = real_.allocate(bytes);
    return {memory.get(), [memory, bytes, left = room](const std::byte*) { *left += bytes; }};
  }
  std::string compile(const std::string& source) override {
    ++compiled;
    return real_.compile(source);
  }
  std::shared_ptr<gpu::Function> load(const std::string& binary) override {
    ++loaded;
    return real_.load(binary);
  }
  std::vector<gpu::LibraryKernel> library_kernels(const gpu::Problem& problem, int64_t workspace_limit,
                                                  int count) override {
    std::vector<gpu::LibraryKernel> kernels =
        library ? library(problem) : real_.library_kernels(problem, workspace_limit, count);
    kernels.resize(std::min<size_t>(kernels.size(), count));
    return kernels;
  }

  int compiled = 0;
  int loaded = 0;
  int allocations = 0;
  std::shared_ptr<int64_t> room = std::make_shared<int64_t>(int64_t{1} << 40);
  std::function<std::vector<gpu::LibraryKernel>(const gpu::Problem&)> library;

 private:
  gpu::Driver& real_ = gpu::open_gpu("opencl")->driver();
};

inline Backends backends_on(std::shared_ptr<gpu::Gpu> gpu, const gpu::Options& options = {}) {
  return {gpu::make_backend("spy", std::move(gpu), options), make_backends({"reference"})[0]};
}

/// Small whole numbers, whose products are exact in any order.
inline Tensor counting(Ints shape) {
  Floats values(product(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7 % 5) - 2;
  return floats(std::move(shape), values);
}

}  // namespace stretto::test
