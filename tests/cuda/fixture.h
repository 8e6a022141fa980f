// Opens the real module over the stand-ins, and holds every test to their rules.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "backends/gpu/driver.h"
#include "base/error.h"
#include "cuda/stand_in/machine.h"
#include "ir/errors.h"

namespace stretto::test {

using Strings = std::vector<std::string>;

inline constexpr int64_t kAmpleWorkspace = 1 << 20;

/// libstretto_cuda.so, in a process that has loaded the stand-ins.
const gpu::Module& cuda_module();

/// A test fails if it breaks a rule of the stand-ins, or leaks.
class CudaTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

void expect_no_violation_or_leak();

/// Runs `scenario` once for each call that it makes to a stand-in, with that call failing. It may throw an Error.
void fail_each_call(const std::function<void()>& scenario);

/// A kernel of two buffers and three words, for up to 128 threads.
const std::string& sample_binary();
void launch_sample(const gpu::Function& function, Stream& stream, void* buffer);

/// The names of what the streams have done.
Strings work_done();

/// A problem, with its operands as a library takes them, and what the reference evaluator makes of them.
struct Case {
  gpu::Problem problem;
  std::vector<Tensor> inputs;
  Tensor expected;
};

/// A case's operands on the device. Each ends where its allocation does, and is aligned no better than is promised.
class DeviceCase {
 public:
  DeviceCase(gpu::Driver& driver, const Case& example, int64_t workspace_bytes);

  const gpu::LibraryOperands& operands() const { return operands_; }
  /// Compares the output, and then spoils it.
  void check_output(Stream& stream) const;

 private:
  std::vector<std::shared_ptr<std::byte>> memory_;
  gpu::LibraryOperands operands_{};
  Tensor expected_;
};

/// Runs every kernel that the libraries offer, and says how many there were.
size_t check_kernels(gpu::Driver& driver, const Case& example, int64_t workspace_limit = kAmpleWorkspace);

}  // namespace stretto::test
