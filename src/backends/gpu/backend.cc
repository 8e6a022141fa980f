#include "backends/gpu/backend.h"

#include <algorithm>

#include "backends/gpu/kernels/kernels.h"

namespace stretto::gpu {
namespace {

// Every axis costs a kernel's arguments 16 bytes for each operand, and OpenCL promises only 1024 in all.
constexpr int64_t kMaxRank = 6;
constexpr int64_t kMaxCopyRank = 12;

/// Few GPUs compute in float64 at a useful speed, and some not at all.
bool suits_a_device(const Node& node) {
  const bool copies = node.as<op::Transpose>() != nullptr || node.as<op::Expand>() != nullptr ||
                      node.as<op::Slice>() != nullptr || node.as<op::Concat>() != nullptr;
  const auto suits = [&](const Value* x) {
    return x == nullptr || (x->dtype() != DType::kF64 && x->rank() <= (copies ? kMaxCopyRank : kMaxRank));
  };
  return std::ranges::all_of(node.inputs(), suits) && std::ranges::all_of(node.outputs(), suits);
}

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::string name, std::shared_ptr<Gpu> gpu, const Options& options)
      : name_(std::move(name)), gpu_(std::move(gpu)), device_(gpu_->device()), libraries_(*gpu_, options) {}

  std::string_view name() const override { return name_; }
  std::shared_ptr<Device> device() const override { return device_; }
  std::vector<std::string> warnings() const override { return libraries_.warnings(); }

  std::optional<Kernel> lower(const Node& node) override {
    if (!suits_a_device(node)) return std::nullopt;
    const Target target{*gpu_, libraries_};
    std::optional<Kernel> kernel = std::visit(
        [&](const auto& op) -> std::optional<Kernel> {
          if constexpr (requires { gpu::lower(op, node, target); }) return gpu::lower(op, node, target);
          return std::nullopt;
        },
        node.op());
    if (!kernel) return kernel;
    kernel->plan = [plan = std::move(kernel->plan)](const Site& site) {
      for (const Tensor& x : site.inputs) checked_count(x.count());
      for (const Tensor& y : site.outputs) checked_count(y.count());
      return plan(site);
    };
    return kernel;
  }

 private:
  std::string name_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<Device> device_;
  Libraries libraries_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(std::string name, std::shared_ptr<Gpu> gpu, const Options& options) {
  return std::make_shared<GpuBackend>(std::move(name), std::move(gpu), options);
}

}  // namespace stretto::gpu
