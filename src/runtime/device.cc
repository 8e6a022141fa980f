#include "runtime/device.h"

#include <algorithm>

#include "runtime/device_context.h"

namespace stretto {
namespace {

/// For one copy. The caller keeps the device alive meanwhile.
DeviceContext passing_context(Device& device) {
  return DeviceContext(std::shared_ptr<Device>(std::shared_ptr<Device>(), &device));
}

}  // namespace

Tensor allocate_on(Device& device, DType dtype, Ints shape) {
  std::shared_ptr<std::byte> data = device.allocate(std::max<int64_t>(byte_size(dtype, shape), 1));
  return Tensor::on_device(dtype, std::move(shape), std::move(data));
}

Tensor to_device(const Tensor& x, Device& device) {
  return x.is_on_device() ? x : passing_context(device).to_device(x);
}

Tensor to_host(const Tensor& x, Device& device, CallersStream callers) {
  return x.is_on_device() ? passing_context(device).to_host(x, callers) : x;
}

}  // namespace stretto
