#include "backends/gpu/audition.h"

#include <algorithm>
#include <chrono>
#include <limits>

namespace stretto::gpu {
namespace {

constexpr std::string_view kNoiseBody = R"(
  if (ITEM >= a.count) return;
  uint bits = (uint)ITEM + 0x9e3779b9u * (uint)a.seed;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 15) * 0x2c1b3c6du;
  y[ITEM] = narrow((float)(bits >> 8) * 0x1p-23f - 1);
)";

constexpr std::string_view kCompareBody = R"(
  if (ITEM >= a.count) return;
  const float wanted = widen(expected[ITEM]), got = widen(actual[ITEM]);
  const int same = got == wanted || (got != got && wanted != wanted);
  if (!same && !(fabs(got - wanted) <= a.tolerance * (fabs(wanted) + a.magnitude))) *differs = 1;
)";

/// Some sixteen roundings of a 16-bit type. For float32 it passes any order of summing, and stops TF32.
float tolerance_of(DType dtype) { return dtype == DType::kF32 ? 1e-4F : dtype == DType::kF16 ? 8e-3F : 6e-2F; }

}  // namespace

Audition::Audition(Gpu& gpu, const Extents& extents, const LibraryKernel& twin)
    : gpu_(gpu),
      extents_(extents),
      fill_(gpu, {define_element(extents.dtype), "T* y", "int count, seed;", std::string(kNoiseBody)}),
      expected_(allocate(extents.output)) {
  for (int64_t i = 0; i < std::ssize(inputs_); ++i) {
    if (extents.inputs[i] >= 0) inputs_[i] = noise(extents.inputs[i], i + 1);
  }
  gpu.with_stream([&](Stream& stream) { twin.launch(stream, operands(expected_, nullptr)); });
}

Tensor Audition::allocate(int64_t count) const { return allocate_on(*gpu_.device(), extents_.dtype, {count}); }

Tensor Audition::noise(int64_t count, int64_t seed) const {
  Tensor x = allocate(count);
  const Dispatch fill = fill_.over(count, Words().ints({count, seed}));
  gpu_.with_stream([&](Stream& stream) { fill(stream, {x.bytes()}); });
  return x;
}

LibraryOperands Audition::operands(const Tensor& output, const std::byte* workspace) const {
  return {{inputs_[0].bytes(), inputs_[1].bytes(), inputs_[2].bytes(), inputs_[3].bytes()},
          output.mutable_bytes(),
          const_cast<std::byte*>(workspace)};
}

std::shared_ptr<std::byte> Audition::workspace_for(const LibraryKernel& kernel) const {
  return gpu_.device()->allocate(std::max<int64_t>(kernel.workspace_bytes, 1));
}

bool Audition::agrees(const LibraryKernel& kernel) const {
  const Routine routine(gpu_, {define_element(extents_.dtype), "const T* expected, const T* actual, int* differs",
                               "int count; float tolerance, magnitude;", std::string(kCompareBody)});
  const Dispatch compare = routine.over(
      extents_.output,
      Words().ints({extents_.output}).real(tolerance_of(extents_.dtype)).real(static_cast<float>(extents_.magnitude)));
  // Noise, so that a kernel which writes nothing, or adds to what is there, is found out.
  const Tensor actual = noise(extents_.output, 0);
  const Tensor flag = gpu_.upload(Tensor::zeros(DType::kI32, {}));
  const std::shared_ptr<std::byte> workspace = workspace_for(kernel);
  int32_t differs = 1;
  gpu_.with_stream([&](Stream& stream) {
    kernel.launch(stream, operands(actual, workspace.get()));
    compare(stream, {expected_.bytes(), actual.bytes(), flag.bytes()});
    stream.download(&differs, flag.bytes(), sizeof differs);
  });
  return differs == 0;
}

double Audition::seconds(const LibraryKernel& kernel) const {
  using Clock = std::chrono::steady_clock;
  constexpr int kLaunches = 8;
  constexpr int kRounds = 3;
  const Tensor output = allocate(extents_.output);
  const std::shared_ptr<std::byte> workspace = workspace_for(kernel);
  double best = std::numeric_limits<double>::infinity();
  gpu_.with_stream([&](Stream& stream) {
    const auto launch = [&] {
      for (int i = 0; i < kLaunches; ++i) kernel.launch(stream, operands(output, workspace.get()));
    };
    // Recorded, as a plan's launches will be: otherwise a short kernel's time is that of the library's host code.
    const std::unique_ptr<Recording> recording = stream.record(launch);
    for (int round = 0; round < kRounds; ++round) {
      const auto start = Clock::now();
      recording ? recording->replay() : launch();
      stream.synchronize();
      best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count() / kLaunches);
    }
  });
  return best;
}

}  // namespace stretto::gpu
