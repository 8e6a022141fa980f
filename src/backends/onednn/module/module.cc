// The module's entry point, and primitives that run on the caller's threads.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <oneapi/dnnl/dnnl_threadpool.hpp>

#include "backends/onednn/module/descriptors.h"
#include "base/error.h"

namespace stretto::onednn {
namespace {

// oneDNN keeps this many primitives that no plan holds any more, each with its generated code. A network has a few
// dozen distinct ones for each input shape.
constexpr int kCachedPrimitives = 256;

/// Never destroyed, since an engine of Stretto's may outlive this module's statics.
const dnnl::engine& engine() {
  static const dnnl::engine& shared = *[] {
    if (std::getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY") == nullptr) {  // NOLINT(concurrency-mt-unsafe)
      dnnl::set_primitive_cache_capacity(kCachedPrimitives);
    }
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return shared;
}

/// Runs `body` with oneDNN dividing its work for that many threads, and turns its exceptions into errors.
template <typename Body>
auto with_onednn(int threads, const Body& body) {
  try {
    dnnl_threadpool_interop_set_max_concurrency(threads);  // For this thread only.
    return body();
  } catch (const dnnl::error& error) {
    throw(error.status == dnnl_out_of_memory ? over_limit : internal_error)("oneDNN: {}", error.what());
  }
}

class Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  Pool(int threads, const ParallelFor& loop) : threads_(threads), loop_(loop) {}

  int get_num_threads() const override { return threads_; }
  /// oneDNN then runs an inner loop by itself.
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    in_parallel_ = true;
    loop_(count, [&](int index) { task(index, count); });
    in_parallel_ = false;
  }

 private:
  int threads_;
  const ParallelFor& loop_;
  bool in_parallel_ = false;
};

using Arguments = std::unordered_map<int, dnnl::memory>;

dnnl::memory view(const dnnl::memory::desc& type, const void* data) {
  return {type, engine(), const_cast<void*>(data)};
}

/// A change of layout or type.
class Reorder {
 public:
  Reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) : from_(from), to_(to) {
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::reorder::primitive_desc description(engine(), from, engine(), to, attributes);
    scratch_ = description.scratchpad_desc();
    primitive_ = dnnl::reorder(description);
  }

  int64_t scratch_bytes() const { return static_cast<int64_t>(scratch_.get_size()); }

  void run(const dnnl::stream& stream, const void* from, void* to, std::byte* scratch) const {
    primitive_.execute(stream, {{DNNL_ARG_FROM, view(from_, from)},
                                {DNNL_ARG_TO, view(to_, to)},
                                {DNNL_ARG_SCRATCHPAD, view(scratch_, scratch)}});
  }

 private:
  dnnl::memory::desc from_;
  dnnl::memory::desc to_;
  dnnl::memory::desc scratch_;
  dnnl::primitive primitive_;
};

class Product final : public Primitive {
 public:
  Product(const Problem& problem, Descriptors given, const dnnl::primitive_desc& description)
      : given_(std::move(given)),
        x_(description.src_desc(0)),
        weights_(description.weights_desc(0)),
        scratch_(description.scratchpad_desc()),
        primitive_(description),
        threads_(problem.threads),
        scaled_(is_integer(problem.dtype)),
        zero_point_(problem.zero_point) {
    if (problem.dtype != DType::kBF16) return;
    narrow_x_.emplace(given_.x, x_);
    narrow_bytes_ = round_up(static_cast<int64_t>(x_.get_size()), kAlignment);
  }

  int64_t scratch_bytes() const override {
    return narrow_bytes_ +
           std::max(static_cast<int64_t>(scratch_.get_size()), narrow_x_ ? narrow_x_->scratch_bytes() : 0);
  }
  int64_t packed_bytes() const override { return static_cast<int64_t>(weights_.get_size()); }

  std::string packed_layout() const override {
    std::string layout;
    for (dnnl::memory::desc type : {given_.weights, weights_}) {
      const std::vector<uint8_t> blob = type.get_blob();
      layout.append(blob.begin(), blob.end());
    }
    return layout;
  }

  void pack(const void* weights, void* packed, const ParallelFor& parallel_for) const override {
    on_stream(parallel_for, [&](const dnnl::stream& stream) {
      const Reorder reorder(given_.weights, weights_);
      reorder.run(stream, weights, packed, allocate(reorder.scratch_bytes()).get());
    });
  }

  void run(const Operands& operands, const ParallelFor& parallel_for) const override {
    on_stream(parallel_for, [&](const dnnl::stream& stream) {
      if (narrow_x_) narrow_x_->run(stream, operands.x, operands.scratch, operands.scratch + narrow_bytes_);
      primitive_.execute(stream, arguments(operands));
    });
  }

 private:
  template <typename Body>
  void on_stream(const ParallelFor& parallel_for, const Body& body) const {
    with_onednn(threads_, [&] {
      Pool pool(threads_, parallel_for);
      body(dnnl::threadpool_interop::make_stream(engine(), &pool));
    });
  }

  Arguments arguments(const Operands& in) const {
    const auto scalar = [](dnnl::memory::data_type type, const void* data) {
      return view({{1}, type, dnnl::memory::format_tag::x}, data);
    };
    Arguments all{{DNNL_ARG_SRC, view(x_, narrow_x_ ? in.scratch : in.x)},
                  {DNNL_ARG_WEIGHTS, view(weights_, in.packed_weights)},
                  {DNNL_ARG_DST, view(given_.y, in.y)},
                  {DNNL_ARG_SCRATCHPAD, view(scratch_, in.scratch + narrow_bytes_)}};
    if (in.bias != nullptr) all[DNNL_ARG_BIAS] = view(given_.bias, in.bias);
    if (in.residual != nullptr)
      all[DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1] = view(given_.residual, in.residual);
    if (scaled_) {
      all[DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC] = scalar(dnnl::memory::data_type::f32, &in.scale);
      all[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = view(given_.weight_scales, in.weight_scales);
    }
    if (zero_point_)
      all[DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC] = scalar(dnnl::memory::data_type::s32, &in.zero_point);
    return all;
  }

  Descriptors given_;
  dnnl::memory::desc x_;
  dnnl::memory::desc weights_;
  dnnl::memory::desc scratch_;
  dnnl::primitive primitive_;
  int threads_;
  bool scaled_;
  bool zero_point_;
  std::optional<Reorder> narrow_x_;  ///< Writes to the start of the scratch memory.
  int64_t narrow_bytes_ = 0;
};

/// An instruction set's bits include those of each that it extends.
bool has(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

bool computes(DType dtype, Kernels kernels) {
  if (dtype == DType::kBF16)
    return has(kernels == Kernels::kTuned ? dnnl::cpu_isa::avx512_core_bf16 : dnnl::cpu_isa::avx512_core);
  if (!is_integer(dtype)) return dtype == DType::kF32;
  if (kernels == Kernels::kReference) return true;
  return has(dnnl::cpu_isa::avx2_vnni) || has(dnnl::cpu_isa::avx512_core_vnni);
}

/// Without VNNI or AMX, pairs of products are added in 16 bits, and saturate. A processor that has them may still be
/// offered such a kernel for an unusual shape, so the implementation's name must show an instruction set that is exact.
bool suits(std::string_view name, DType dtype, Kernels kernels) {
  constexpr std::array kExact{"vnni", "amx", "avx10", "avx512_core_bf16", "avx512_core_fp16"};
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  if (kernels == Kernels::kReference) return name.starts_with("ref");
  return !mentions("ref") && (!is_integer(dtype) || std::ranges::any_of(kExact, mentions));
}

std::shared_ptr<const Primitive> create(const Problem& problem, Kernels kernels) {
  return with_onednn(problem.threads, [&]() -> std::shared_ptr<const Primitive> {
    Descriptors given(problem);
    dnnl::primitive_desc description = describe(problem, given, engine());
    if (!description) return nullptr;
    while (!suits(description.impl_info_str(), problem.dtype, kernels)) {
      if (!description.next_impl()) return nullptr;
    }
    return std::make_shared<Product>(problem, std::move(given), description);
  });
}

}  // namespace
}  // namespace stretto::onednn

extern "C" [[gnu::visibility("default")]] const stretto::onednn::Module* stretto_onednn_module() {
  namespace onednn = stretto::onednn;
  static constexpr onednn::Module kModule{STRETTO_VERSION, onednn::computes, onednn::fuses, onednn::create};
  return &kModule;
}
