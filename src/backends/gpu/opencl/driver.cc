// The OpenCL module: its devices, and the driver of one.
#include "backends/gpu/driver.h"

#include <CL/cl_ext.h>

#include "backends/gpu/opencl/clblast.h"
#include "base/error.h"

namespace stretto::opencl {
namespace {

class Kernel final : public gpu::Function {
 public:
  explicit Kernel(cl_program program)
      : kernel_(create<KernelHandle>("clCreateKernel", clCreateKernel, program, gpu::kEntryPoint)) {}

  void launch(Stream& stream, const gpu::Launch& launch) const override {
    const auto& queue = static_cast<const Queue&>(stream);
    const std::lock_guard lock(mutex_);  // A kernel object holds its arguments until it is queued.
    cl_uint index = 0;
    const auto add = [&](const void* value, size_t size) {
      check(clSetKernelArg(kernel_.get(), index++, size, value), "clSetKernelArg");
    };
    for (const void* address : launch.buffers) {
      const Memory::Place place = queue.memory().find(address);
      add(static_cast<const void*>(&place.buffer), sizeof(cl_mem));
      add(&place.offset, sizeof place.offset);
    }
    add(launch.words.data(), launch.words.size_bytes());
    const auto group = static_cast<size_t>(launch.threads);
    const size_t all = group * launch.groups;
    check(clEnqueueNDRangeKernel(queue.handle(), kernel_.get(), 1, nullptr, &all, &group, 0, nullptr, nullptr),
          "clEnqueueNDRangeKernel");
  }

 private:
  KernelHandle kernel_;
  mutable std::mutex mutex_;
};

std::string build_options(cl_device_id device) {
  const auto floats = device_info<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const bool exact = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return exact ? "-w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt" : "-w -cl-std=CL1.2";
}

class Driver final : public gpu::Driver {
 public:
  Driver(int index, cl_device_id device)
      : index_(index),
        device_(device),
        options_(build_options(device)),
        memory_(std::make_shared<Memory>(device)),
        idle_queue_(memory_, device) {}

  std::string name() const override { return fmt::format("opencl:{}", index_); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return memory_->allocate(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<Queue>(memory_, device_); }
  void check_address(const void* address, int64_t bytes) const override { memory_->find(address, bytes); }

  gpu::Dialect dialect() const override { return gpu::Dialect::kOpenCl; }

  std::string compiler() const override {
    return fmt::format("{}; {}; {}; {}", device_text(device_, CL_DEVICE_NAME), device_text(device_, CL_DEVICE_VERSION),
                       device_text(device_, CL_DRIVER_VERSION), options_);
  }

  std::string compile(const std::string& source) override {
    check_process();
    const char* text = source.c_str();
    const ProgramHandle program = build(create<ProgramHandle>("clCreateProgramWithSource", clCreateProgramWithSource,
                                                              memory_->context(), 1, &text, nullptr));
    size_t size = 0;
    check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr), "clGetProgramInfo");
    std::string binary(size, '\0');
    char* bytes = binary.data();
    check(clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof bytes, static_cast<void*>(&bytes), nullptr),
          "clGetProgramInfo");
    return binary;
  }

  std::shared_ptr<gpu::Function> load(const std::string& binary) override {
    check_process();
    const size_t size = binary.size();
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const ProgramHandle program = build(create<ProgramHandle>("clCreateProgramWithBinary", clCreateProgramWithBinary,
                                                              memory_->context(), 1, &device_, &size, &bytes, nullptr));
    return std::make_shared<Kernel>(program.get());
  }

  std::vector<gpu::LibraryKernel> library_kernels(const gpu::Problem& problem, int64_t workspace_limit,
                                                  int /*count*/) override {
    check_process();
    const auto* product = std::get_if<gpu::MatMulProblem>(&problem);
    return product != nullptr ? clblast_kernels(*product, workspace_limit, idle_queue_)
                              : std::vector<gpu::LibraryKernel>();
  }

 private:
  ProgramHandle build(ProgramHandle program) const {
    const cl_int status = clBuildProgram(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      throw internal_error("OpenCL cannot compile a kernel: {}", build_log(program.get(), device_));
    }
    check(status, "clBuildProgram");
    return program;
  }

  int index_;
  cl_device_id device_;
  std::string options_;
  std::shared_ptr<Memory> memory_;
  Queue idle_queue_;
};

/// Of all platforms, in the loader's order.
std::vector<cl_device_id> find_devices() {
  check_process();
  cl_uint count = 0;
  if (const cl_int status = clGetPlatformIDs(0, nullptr, &count); status != CL_PLATFORM_NOT_FOUND_KHR) {
    check(status, "clGetPlatformIDs");
  }
  if (count == 0) throw unsupported("no OpenCL driver is installed; each GPU's maker has one, and PoCL runs on a CPU");
  std::vector<cl_platform_id> platforms(count);
  check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    // One driver that is broken, or has no device, must not hide the others.
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
    devices.resize(devices.size() + count);
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices[devices.size() - count], nullptr),
          "clGetDeviceIDs");
  }
  if (devices.empty()) throw unsupported("OpenCL is installed, but finds no device");
  return devices;
}

std::vector<gpu::DeviceInfo> describe_devices() {
  std::vector<gpu::DeviceInfo> described;
  for (cl_device_id device : find_devices()) {
    const bool is_gpu = (device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    described.push_back({device_text(device, CL_DEVICE_NAME), is_gpu});
  }
  return described;
}

std::shared_ptr<gpu::Driver> open(int index) {
  cl_device_id device = find_devices().at(index);
  const std::string version = device_text(device, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) {
    throw unsupported("the driver of {} offers {}, and 1.2 is needed", device_text(device, CL_DEVICE_NAME), version);
  }
  return std::make_shared<Driver>(index, device);
}

}  // namespace
}  // namespace stretto::opencl

extern "C" __attribute__((visibility("default"))) const stretto::gpu::Module* stretto_gpu_module() {
  static constexpr stretto::gpu::Module kModule{STRETTO_VERSION, stretto::opencl::describe_devices,
                                                stretto::opencl::open};
  return &kModule;
}
