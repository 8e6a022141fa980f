#include "backends/gpu/cuda/cudnn/cudnn.h"

#include <algorithm>
#include <mutex>

#include "backends/gpu/cuda/cublaslt.h"
#include "backends/gpu/cuda/cudnn/descriptor.h"
#include "backends/gpu/cuda/cudnn/graph.h"
#include "backends/gpu/cuda/stream.h"

namespace stretto::gpu::cuda::cudnn {

/// The kernels that the library has compiled for one family of graphs. Each takes it about a second.
struct KernelCache {
  Descriptor descriptor{CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR};
};

namespace {

/// The library checks each configuration that it hands out, which takes most of the time for a new shape. So it is
/// asked for all of them only if none is usable among these few more than are wanted.
constexpr int64_t kSpareConfigurations = 3;

struct Plan {
  std::shared_ptr<const Context> context;
  std::shared_ptr<cudnnContext> planning_handle;
  std::shared_ptr<const Graph> graph;
  Descriptor descriptor;
  std::mutex mutex;  ///< Not every engine can be launched by two threads at once.
};

void execute(Plan& plan, CudaStream& stream, const LibraryOperands& operands) {
  const Addresses addresses = plan.graph->addresses(operands);
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses.pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, addresses.tensors)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, operands.workspace)
      .finalize();

  std::shared_ptr<cudnnContext>& handle = stream.cudnn_handle();
  if (!handle) handle = make_handle(*plan.context);
  api().set_stream(handle.get(), stream.queue());
  const std::lock_guard lock(plan.mutex);
  api().execute(handle.get(), plan.descriptor.get(), pack.get());
}

bool keeps_precision(const Descriptor& configuration, DType dtype) {
  const std::vector<Descriptor> engine =
      configuration.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  return !engine.empty() && std::ranges::none_of(engine[0].numerical_notes(), [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype == DType::kF32);  // There that means TF32.
  });
}

/// Goes through the library's engines for a graph, from the likely fastest, and keeps the plans that qualify.
struct Search {
  DType dtype;
  int64_t workspace_limit;
  int64_t count;

  std::vector<Descriptor> plans;
  std::optional<Error> first_failure;

  void run(const Descriptor& operation_graph, cudnnBackendHeurMode_t list, const KernelCache* cache = nullptr) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operation_graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, list);
    if (!heuristic.finalize_if_supported()) return;

    const int64_t all = heuristic.count(CUDNN_ATTR_ENGINEHEUR_RESULTS);
    const int64_t few = std::min(all, count + kSpareConfigurations);
    if (few > 0) consider_first(few, heuristic, cache);
    if (plans.empty() && all > few) consider_first(all, heuristic, cache);
  }

  void consider_first(int64_t most, const Descriptor& heuristic, const KernelCache* cache) {
    for (const Descriptor& configuration :
         heuristic.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most)) {
      if (std::ssize(plans) == count) return;
      try {
        consider(configuration, cache);
      } catch (const Error& error) {
        if (!first_failure) first_failure = error;
      }
    }
  }

  void consider(const Descriptor& configuration, const KernelCache* cache) {
    if (!keeps_precision(configuration, dtype)) return;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (cache != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, cache->descriptor);
    if (plan.finalize_if_supported() && plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) <= workspace_limit) {
      plans.push_back(plan);
    }
  }
};

std::optional<Descriptor> join(const std::vector<Descriptor>& operations, cudnnHandle_t handle, bool any_sizes) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle);
  if (any_sizes) graph.set(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, true);
  if (!graph.finalize_if_supported()) return std::nullopt;
  return graph;
}

std::shared_ptr<KernelCache> make_kernel_cache(const Descriptor& operation_graph) {
  auto cache = std::make_shared<KernelCache>();
  cache->descriptor.set(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, operation_graph).finalize();
  return cache;
}

}  // namespace

std::vector<LibraryKernel> Cudnn::kernels(const ConvProblem& problem, int64_t workspace_limit, int count) {
  std::optional<Graph> graph = graph_of(problem);
  return graph ? kernels(std::move(*graph), workspace_limit, count) : std::vector<LibraryKernel>{};
}

std::vector<LibraryKernel> Cudnn::kernels(const AttentionProblem& problem, int64_t workspace_limit, int count) {
  std::optional<Graph> graph = graph_of(problem);
  return graph ? kernels(std::move(*graph), workspace_limit, count) : std::vector<LibraryKernel>{};
}

std::vector<LibraryKernel> Cudnn::kernels(Graph graph, int64_t workspace_limit, int count) {
  if (!handle_) {
    // Some engines open it by name alone, and would miss a copy that only Stretto's search finds.
    load_cublaslt_if_present();
    handle_ = make_handle(*context_);
  }
  const std::vector<Descriptor> operations = graph.describe_operations();
  Search search{graph.dtype(), workspace_limit, count};

  // Kernels for any sizes spare a new shape the compiler, but not every release has them for every pattern.
  if (const auto general = graph.family().empty() ? std::nullopt : join(operations, handle_.get(), true)) {
    search.run(*general, CUDNN_HEUR_MODE_A,
               kernel_caches_.get(graph.family(), [&] { return make_kernel_cache(*general); }).get());
  }
  if (const auto exact = search.plans.empty() ? join(operations, handle_.get(), false) : std::nullopt) {
    search.run(*exact, CUDNN_HEUR_MODE_A);
    // The ranked list may hold nothing but TF32. For any other epilogue, leaving it out beats the fallback engines.
    if (search.plans.empty() && graph.family().empty()) search.run(*exact, CUDNN_HEUR_MODE_FALLBACK);
  }
  if (search.plans.empty() && search.first_failure) throw Error(*search.first_failure);

  const auto shared_graph = std::make_shared<const Graph>(std::move(graph));
  std::vector<LibraryKernel> found;
  for (const Descriptor& descriptor : search.plans) {
    // A plan holds kernels that are loaded in the context.
    const auto plan = context_->own(new Plan{context_, handle_, shared_graph, descriptor}, std::default_delete<Plan>());
    found.push_back({"cudnn", descriptor.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE),
                     [plan](Stream& stream, const LibraryOperands& operands) {
                       execute(*plan, CudaStream::from(stream), operands);
                     }});
  }
  return found;
}

}  // namespace stretto::gpu::cuda::cudnn
