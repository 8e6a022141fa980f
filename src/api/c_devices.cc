// The C interface: devices, their tensors and their streams.
#include "api/handles.h"
#include "base/text.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

namespace {

const std::shared_ptr<Device>& device_of(const stretto_engine* engine) {
  const Engine& core = required(engine, "engine")->core();
  if (!core.device()) throw invalid_argument("the back end {} has no device", quote(core.options().backend.name));
  return core.device();
}

const DeviceDescription* description_at(size_t index) {
  return index < stretto_device_count() ? &device_descriptions()[index] : nullptr;
}

stretto_tensor* new_tensor(Tensor tensor, const std::shared_ptr<Device>& device) {
  return new stretto_tensor(with_device(std::move(tensor), device));
}

}  // namespace

size_t stretto_device_count() {
  size_t count = 0;
  guarded([&] { count = device_descriptions().size(); });
  return count;
}

const char* stretto_device_name(size_t index) {
  const DeviceDescription* device = description_at(index);
  return device != nullptr ? device->name.c_str() : nullptr;
}

const char* stretto_device_description(size_t index) {
  const DeviceDescription* device = description_at(index);
  return device != nullptr ? device->description.c_str() : nullptr;
}

const char* stretto_engine_device(const stretto_engine* engine) {
  return engine != nullptr && engine->core().device() ? engine->device_name.c_str() : nullptr;
}

const char* stretto_tensor_device(const stretto_tensor* tensor) {
  return tensor != nullptr && tensor->device ? tensor->device_name.c_str() : nullptr;
}

stretto_status stretto_tensor_wrap_device(const stretto_engine* engine, stretto_dtype dtype, const int64_t* shape,
                                          size_t rank, void* data, stretto_tensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    const std::shared_ptr<Device>& device = device_of(engine);
    const Tensor type = checked_type(dtype, shape, rank);
    if (type.count() == 0) {  // Whatever `data` is, kernels get an address that marks the input as present.
      *tensor = new_tensor(allocate_on(*device, type.dtype(), type.shape()), device);
      return;
    }
    device->check_address(checked_data(data, type.dtype()), type.byte_size());
    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), static_cast<std::byte*>(data));
    *tensor = new_tensor(Tensor::on_device(type.dtype(), type.shape(), borrowed), device);
  });
}

stretto_status stretto_tensor_to_device(const stretto_engine* engine, const stretto_tensor* tensor,
                                        stretto_tensor** copy) {
  return guarded([&] {
    required(copy, "copy");
    const std::shared_ptr<Device>& device = device_of(engine);
    if (required(tensor, "tensor")->device) throw invalid_argument("the tensor is on {} already", tensor->device_name);
    *copy = new_tensor(to_device(tensor->tensor, *device), device);
  });
}

stretto_status stretto_tensor_to_host(const stretto_tensor* tensor, stretto_tensor** copy) {
  return guarded([&] {
    required(copy, "copy");
    if (!required(tensor, "tensor")->device) throw invalid_argument("the tensor is on the host already");
    *copy = new stretto_tensor{to_host(tensor->tensor, *tensor->device)};
  });
}

stretto_status stretto_engine_set_stream(stretto_engine* engine, void* stream) {
  return guarded([&] {
    device_of(engine);
    engine->clone.set_stream(stream);
  });
}

stretto_status stretto_engine_unset_stream(stretto_engine* engine) {
  return guarded([&] { required(engine, "engine")->clone.set_stream(std::nullopt); });
}

stretto_status stretto_engine_wait_for_stream(stretto_engine* engine, void* stream) {
  return guarded([&] {
    device_of(engine);
    engine->core().wait_for(stream);
  });
}
