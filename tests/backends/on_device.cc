#include "backends/on_device.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "backends/gpu/modules.h"
#include "base/overloaded.h"
#include "runtime/program.h"

namespace stretto::test {
namespace {

constexpr int64_t kMargin = 256;
constexpr std::byte kFiller{0xff};

/// A tensor on the device, between two margins.
class Guarded {
 public:
  /// Starts as `x`, or as filler if that has no elements.
  Guarded(const Tensor& x, Device& device) : device_(&device) {
    const Tensor image(DType::kU8, {x.byte_size() + (2 * kMargin)});
    std::fill_n(image.mutable_bytes(), image.byte_size(), kFiller);
    if (x.bytes() != nullptr) std::copy_n(x.bytes(), x.byte_size(), image.mutable_bytes() + kMargin);
    whole_ = to_device(image, device);
    inner_ = Tensor::on_device(x.dtype(), x.shape(), {std::shared_ptr<void>(), whole_.mutable_bytes() + kMargin});
  }

  const Tensor& tensor() const { return inner_; }

  Tensor read() const {
    const Tensor image = to_host(whole_, *device_);
    const std::byte* start = image.bytes() + kMargin;
    EXPECT_EQ(std::count(image.bytes(), start, kFiller), kMargin);
    EXPECT_EQ(std::count(start + inner_.byte_size(), image.bytes() + image.byte_size(), kFiller), kMargin);
    return Tensor::borrow(inner_.dtype(), inner_.shape(), start).copy();
  }

 private:
  Device* device_;
  Tensor whole_;
  Tensor inner_;
};

/// Hands the kernels that the suite has used to the test that compiles them with NVRTC.
class SourceWriter : public testing::Environment {
  void TearDown() override {
    const char* folder = std::getenv("STRETTO_TEST_KERNEL_SOURCES");  // NOLINT(concurrency-mt-unsafe)
    if (folder == nullptr) return;
    std::filesystem::remove_all(folder);
    std::filesystem::create_directories(folder);
    for (const std::string& name : backend_names()) {
      if (!make_backends({name})[0]->device()) continue;
      gpu::open_gpu(name)->for_each_source([&](const gpu::Source& source) {
        const std::string text = source.text(gpu::Dialect::kCuda);
        std::ofstream(fmt::format("{}/{:016x}.cu", folder, std::hash<std::string>()(text))) << text;
      });
    }
  }
};

// NOLINTNEXTLINE(cert-err58-cpp)
[[maybe_unused]] const testing::Environment* const kSourceWriter = testing::AddGlobalTestEnvironment(new SourceWriter);

}  // namespace

bool is_left_to_the_host(const Op& op, const std::vector<Tensor>& inputs) {
  if (std::ranges::any_of(inputs, [](const Tensor& x) { return x && x.dtype() == DType::kF64; })) return true;
  const bool floats = !inputs.empty() && is_float(inputs[0].dtype());
  return std::visit(Overloaded{[](const op::Cast& cast) { return cast.to == DType::kF64; },
                               [&](const op::TopK& top) { return top.k != 1 || !floats; },
                               [&](const op::Cumulative&) { return floats; },
                               [](const op::Resize& resize) { return resize.coordinates == op::Coordinates::kCrop; },
                               []<typename T>(const T&) {
                                 return std::is_same_v<T, op::ScatterElements> || std::is_same_v<T, op::ScatterNd> ||
                                        std::is_same_v<T, op::NonZero> || std::is_same_v<T, op::Nms> ||
                                        std::is_same_v<T, op::GridSample> || std::is_same_v<T, op::RoiAlign> ||
                                        std::is_same_v<T, op::Determinant> || std::is_same_v<T, op::PriorBoxes> ||
                                        std::is_same_v<T, op::MulticlassNms> || std::is_same_v<T, op::DetectionOutput>;
                               }},
                    op);
}

std::vector<Tensor> run_on_device(const BackendChoice& choice, bool constants, const Op& op,
                                  const std::vector<Tensor>& inputs) {
  const Backends backends = make_backends(choice);
  Device& device = *backends[0]->device();
  constants = constants || std::holds_alternative<op::Resize>(op);  // Scales that are data belong to the host.
  Graph graph;
  Values operands(inputs.size());
  std::vector<Guarded> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] && constants && i > 0) {
      operands[i] = graph.add_node(op::Constant{inputs[i]}, {}).output();
    } else if (inputs[i]) {
      operands[i] = graph.add_input(fmt::format("x{}", i), type_of(inputs[i]));
      given.emplace_back(inputs[i], device);
    }
  }
  std::vector<Guarded> results;
  std::vector<Tensor> outputs;
  for (Value* output : graph.add_node(op, operands).outputs()) {
    graph.add_output("y", output);
    outputs.push_back(
        results.emplace_back(Tensor::borrow(output->dtype(), to_ints(output->shape()), nullptr), device).tensor());
  }

  const Program program(graph, {backends});
  program.for_each_node([&](const Node& node, const Backend* backend) {
    EXPECT_TRUE(backend == nullptr || backend == backends[0].get())
        << name(node.op()) << " runs on " << backend->name();
  });
  std::vector<const Tensor*> pointers(given.size());
  std::ranges::transform(given, pointers.begin(), [](const Guarded& x) { return &x.tensor(); });
  Context context;
  Team team(1);
  // The second run is recorded and replayed, where the device can do that.
  for (int run = 0; run < (backends[0]->name() == "cuda" ? 2 : 1); ++run)
    program.run(pointers, outputs, {context, team});
  EXPECT_THAT(backends[0]->warnings(), testing::IsEmpty());
  std::ranges::transform(results, outputs.begin(), &Guarded::read);
  return outputs;
}

}  // namespace stretto::test
