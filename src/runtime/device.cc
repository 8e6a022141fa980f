#include "runtime/device.h"

#include <algorithm>

namespace stretto {

Tensor allocate_on(Device& device, DType dtype, Ints shape) {
  std::shared_ptr<std::byte> data = device.allocate(std::max<int64_t>(byte_size(dtype, shape), 1));
  return Tensor::on_device(dtype, std::move(shape), std::move(data));
}

Tensor to_device(const Tensor& x, Device& device) {
  if (x.is_on_device()) return x;
  Tensor copy = allocate_on(device, x.dtype(), x.shape());
  if (x.count() == 0) return copy;
  const std::unique_ptr<Stream> stream = device.make_stream();
  const StreamScope scope(*stream);
  stream->upload(copy.mutable_bytes(), x.bytes(), x.byte_size());
  stream->synchronize();
  return copy;
}

Tensor to_host(const Tensor& x, Device& device, CallersStream callers) {
  if (!x.is_on_device()) return x;
  Tensor copy(x.dtype(), x.shape());
  if (x.count() == 0) return copy;
  const std::unique_ptr<Stream> stream = device.make_stream();
  const StreamScope scope(*stream, callers);
  stream->download(copy.mutable_bytes(), x.bytes(), x.byte_size());
  stream->synchronize();
  return copy;
}

}  // namespace stretto
