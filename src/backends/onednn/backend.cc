#include "backends/onednn/backend.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "backends/cpu/typed_rows.h"
#include "backends/cpu/weights.h"
#include "backends/module.h"
#include "backends/onednn/layer.h"
#include "base/interrupt.h"
#include "ir/precision.h"

namespace stretto::onednn {
namespace {

ParallelFor parallel_for(Team& team) {
  return [&team](int count, const std::function<void(int)>& task) {
    const Uninterruptible inside_onednn;
    team.for_each(count, [&](int64_t index, int /*thread*/) { task(static_cast<int>(index)); });
  };
}

std::string_view kernel_name(const Problem& problem) {
  const bool conv = std::holds_alternative<op::Conv>(problem.op);
  if (is_integer(problem.dtype)) return conv ? "onednn_conv_int8" : "onednn_matmul_int8";
  if (problem.dtype == DType::kBF16) return conv ? "onednn_conv_bf16" : "onednn_matmul_bf16";
  return conv ? "onednn_conv" : "onednn_matmul";
}

class OneDnnBackend final : public Backend {
 public:
  OneDnnBackend(const Module& module, Options options, std::shared_ptr<Backend> cpu)
      : module_(&module), options_(std::move(options)), cpu_(std::move(cpu)) {}

  std::string_view name() const override { return "onednn"; }
  int64_t weight_bytes() const override { return weights_.bytes() + cpu_->weight_bytes(); }

  std::vector<std::string> warnings() const override {
    const std::lock_guard lock(mutex_);
    return {warnings_.begin(), warnings_.end()};
  }

  std::optional<Kernel> lower(const Node& node) override {
    const DType precision = stays_f32(node, options_.keep_f32) ? DType::kF32 : options_.precision;
    std::optional<Layer> found = layer_of(node, precision, *module_, options_.kernels);
    const std::optional<Kernel> stand_in = found ? cpu_->lower(node) : std::nullopt;
    if (!found || !stand_in) return std::nullopt;
    const auto plan = [this, layer = std::make_shared<const Layer>(std::move(*found)), on_cpu = stand_in->plan,
                       origin = node.origin()](const Site& site) {
      if (site.inputs[kData].count() == 0) return on_cpu(site);
      if (std::optional<Call> call = plan_layer(layer, site)) return std::move(*call);
      warn(origin, site);
      return on_cpu(site);
    };
    return Kernel{plan, contains(stand_in->any_alignment, kWeights) ? Ints{kWeights} : Ints()};
  }

 private:
  std::optional<Call> plan_layer(const std::shared_ptr<const Layer>& layer, const Site& site) {
    const Problem problem = layer->at(site);
    const std::shared_ptr<const Primitive> primitive = module_->create(problem, options_.kernels);
    if (!primitive) return std::nullopt;
    const bool follows = layer->after.fn != op::UnaryFn::kIdentity;
    const auto run = [=, packed = pack(*primitive, site), count = site.outputs[0].count(),
                      after =
                          follows ? cpu::unary_row(isa_, layer->after.fn, DType::kF32) : nullptr](const Frame& frame) {
      primitive->run(layer->operands(frame, packed), parallel_for(frame.team));
      if (after == nullptr) return;
      constexpr int64_t kRun = 64;
      frame.team.for_ranges(ceil_div(count, kRun), kRun / 4, [&](int64_t begin, int64_t end, int /*thread*/) {
        float* y = frame.output() + (begin * kRun);
        const void* in = y;
        after(&in, y, std::min(count, end * kRun) - (begin * kRun), layer->after);
      });
    };
    return Call{kernel_name(problem), run, primitive->scratch_bytes()};
  }

  /// Plans of other sizes mostly want the same layout, and then share it.
  const void* pack(const Primitive& primitive, const Site& site) {
    const Tensor& weights = site.inputs[kWeights];
    const auto reorder = [&](const float* /*from*/, float* to, Team& team) {
      primitive.pack(weights.aligned().bytes(), to, parallel_for(team));
    };
    return weights_.get(
        weights, {primitive.packed_layout(), ceil_div(primitive.packed_bytes(), sizeof(float)), reorder}, site.threads);
  }

  void warn(const Origin& origin, const Site& site) {
    const std::string node = describe(origin);
    const std::lock_guard lock(mutex_);
    warnings_.insert(fmt::format("oneDNN has no fast kernel for {} at some sizes, so cpu runs it there",
                                 node.empty() ? stretto::name(site.op) : node));
  }

  const Module* module_;
  Options options_;
  std::shared_ptr<Backend> cpu_;
  cpu::Isa isa_ = cpu::choose_isa("");
  cpu::WeightCache weights_;
  mutable std::mutex mutex_;
  std::set<std::string> warnings_;
};

}  // namespace

const Module& load_module() {
  try {
#if defined(__x86_64__)
    // oneDNN assumes more than the baseline even as it loads, and has nothing to offer an older processor.
    if (std::ranges::count(cpu::supported_isas(), cpu::Isa::kAvx2) == 0)
      throw unsupported("it needs a processor with AVX2");
#endif
    return open_module<Module>("onednn", "stretto_onednn_module");
  } catch (const Error& error) {
    throw error.within(R"(the back end "onednn" cannot be used)");
  }
}

std::shared_ptr<Backend> make_backend(const Module& module, Options options, std::shared_ptr<Backend> cpu) {
  return std::make_shared<OneDnnBackend>(module, std::move(options), std::move(cpu));
}

}  // namespace stretto::onednn
