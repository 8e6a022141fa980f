#include "backends/gpu/cuda/cudnn/descriptor.h"

#include <algorithm>
#include <array>

namespace stretto::gpu::cuda::cudnn {
namespace {

/// The same as the build asks of the headers.
constexpr size_t kOldestVersion = 90800;

bool is_missing_part(int status) {
  return status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED || status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
         status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
         status == CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING ||
         status == CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER;
}

bool is_refusal(int status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !is_missing_part(status);
}

ErrorKind kind_of(int status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return ErrorKind::kLimit;
  }
  return is_missing_part(status) || is_refusal(status) ? ErrorKind::kUnsupported : ErrorKind::kInternal;
}

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
  return handles;
}

}  // namespace

CudnnApi::CudnnApi(const LibraryName& name) : Api(name) {
  const size_t number = version.unchecked();
  if (number / 10000 != CUDNN_MAJOR || number < kOldestVersion) {
    throw unsuitable(fmt::format("has version {}.{}", number / 10000, number / 100 % 100));
  }
}

Error CudnnApi::failure(int status, std::string_view function) const {
  std::array<char, 512> reason{};
  last_error.unchecked(reason.data(), reason.size() - 1);
  const char* name = error_string.unchecked(static_cast<cudnnStatus_t>(status));
  return {kind_of(status),
          fmt::format("{} failed: {}{}{}", function, name, reason[0] != '\0' ? ": " : "", reason.data())};
}

const CudnnApi& api() {
  static const CudnnApi kApi(
      {.title = "cuDNN",
       .soname = fmt::format("libcudnn.so.{}", CUDNN_MAJOR),
       .pip_folder = "cudnn",
       .advice = fmt::format("install version {}.{} or a later {}.x, such as the pip package nvidia-cudnn-cu{}",
                             kOldestVersion / 10000, kOldestVersion / 100 % 100, CUDNN_MAJOR, kCudaMajor),
       .companions = {"libcudnn_graph.so.", "libcudnn_engines_", "libcudnn_heuristic.so."}});
  return kApi;
}

std::shared_ptr<cudnnContext> make_handle(const Context& context) {
  const ContextScope scope(context);  // A handle allocates, and may first be needed during a capture.
  cudnnHandle_t handle = nullptr;
  api().create(&handle);
  return context.own(handle, [](cudnnHandle_t owned) { api().destroy.unchecked(owned); });
}

struct Descriptor::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (handle != nullptr && !is_forked()) api().destroy_descriptor.unchecked(handle);
  }

  cudnnBackendDescriptor_t handle = nullptr;
  std::vector<Descriptor> parts;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  api().create_descriptor(type, &state_->handle);
}

cudnnBackendDescriptor_t Descriptor::get() const { return state_->handle; }

Descriptor& Descriptor::set(Attribute name, cudnnBackendAttributeType_t tag, int64_t count, const void* values) {
  api().set_attribute(get(), name, tag, count, values);
  return *this;
}

Descriptor& Descriptor::set(Attribute name, const std::vector<Descriptor>& values) {
  state_->parts.insert(state_->parts.end(), values.begin(), values.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(values),
             static_cast<const void*>(handles_of(values).data()));
}

Descriptor& Descriptor::finalize() {
  api().finalize(get());
  return *this;
}

bool Descriptor::finalize_if_supported() {
  const cudnnStatus_t status = api().finalize.unchecked(get());
  if (is_refusal(status)) return false;
  api().finalize.check(status);
  return true;
}

int64_t Descriptor::integer(Attribute name) const {
  int64_t value = 0;
  int64_t found = 0;
  api().get_attribute(get(), name, CUDNN_TYPE_INT64, 1, &found, &value);
  return value;
}

std::vector<cudnnBackendNumericalNote_t> Descriptor::numerical_notes() const {
  // Asked first, as a later library may have more kinds of note than these headers.
  int64_t found = 0;
  api().get_attribute(get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 0, &found, nullptr);
  std::vector<cudnnBackendNumericalNote_t> notes(static_cast<size_t>(found));
  if (notes.empty()) return notes;
  api().get_attribute(get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &found,
                      notes.data());
  notes.resize(std::min(notes.size(), static_cast<size_t>(found)));
  return notes;
}

int64_t Descriptor::count(Attribute name) const {
  int64_t found = 0;
  api().get_attribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &found, nullptr);
  return found;
}

std::vector<Descriptor> Descriptor::descriptors(Attribute name, cudnnBackendDescriptorType_t type, int64_t most) const {
  // The library fills descriptors that the caller has created.
  std::vector<Descriptor> results;
  while (std::ssize(results) < most) results.emplace_back(type).state_->parts.push_back(*this);
  int64_t found = 0;
  api().get_attribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &found,
                      static_cast<void*>(handles_of(results).data()));
  results.erase(results.begin() + std::min(found, most), results.end());
  return results;
}

}  // namespace stretto::gpu::cuda::cudnn
