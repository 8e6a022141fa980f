#include "backends/gpu/libraries.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/audition.h"
#include "backends/gpu/kernels/formulas.h"

namespace stretto::gpu {
namespace {

// How many of a library's kernels are tried after its first was dropped, and how many are timed.
constexpr int kSpares = 4;
constexpr int kTimed = 12;
constexpr size_t kMaxWarnings = 100;

constexpr std::string_view kEpilogueBody = R"(
  int row = ITEM;
  if (row >= a.count) return;
  const int column = split(&row, a.columns);
  Pack pack = y[ITEM];
  const Pack biases = bias ? bias[column] : pack, residuals = residual ? residual[ITEM] : pack;
  UNROLL for (int l = 0; l < LANES; ++l) {
    const float sum = widen(pack.lane[l]) + (bias ? widen(biases.lane[l]) : 0) + (residual ? widen(residuals.lane[l]) : 0);
    pack.lane[l] = narrow(activate(sum, a.first, a.second));
  }
  y[ITEM] = pack;
)";

Source epilogue_source(DType dtype, int64_t lanes, op::UnaryFn activation) {
  return {define_element(dtype, lanes) + define_unary("activate", activation, dtype),
          "const Pack* bias, const Pack* residual, Pack* y", "int count; Divisor columns; float first, second;",
          std::string(kEpilogueBody)};
}

}  // namespace

std::vector<std::string> Libraries::warnings() const {
  const std::lock_guard lock(warnings_mutex_);
  return warnings_;
}

void Libraries::warn(std::string warning) {
  const std::lock_guard lock(warnings_mutex_);
  if (warnings_.size() < kMaxWarnings && std::ranges::count(warnings_, warning) == 0)
    warnings_.push_back(std::move(warning));
}

Chooser::Chooser(Libraries& libraries, const Node& node, op::Unary activation)
    : libraries_(&libraries),
      place_(describe(node.origin())),
      activation_(activation),
      lanes_(lanes_for(node.output()->dtype(), std::span(&node.output()->size(-1), 1))),
      epilogue_(libraries.gpu_, epilogue_source(node.output()->dtype(), lanes_, activation.fn)) {}

LibraryKernel Chooser::operator()(const Problem& problem, const LibraryKernel& twin) const {
  if (!libraries_->options_.use_libraries || extents_of(problem).has_empty_operand()) return twin;
  const std::lock_guard lock(libraries_->choice_mutex_);
  const std::string key = describe(problem);
  auto& verdicts = libraries_->verdicts_;
  auto known = verdicts.find(key);
  if (known == verdicts.end()) {
    if (*trusted_ == false) return twin;
    const bool timed = libraries_->options_.tune && !trusted_->has_value();
    std::vector<LibraryKernel> kernels = candidates(problem, timed ? kTimed : 1);
    if (kernels.empty()) return twin;
    if (*trusted_ == true) return kernels[0];
    known = verdicts.emplace(key, judge(problem, std::move(kernels), twin)).first;
  }
  if (!trusted_->has_value()) *trusted_ = known->second.trusted;
  return known->second.kernel.value_or(twin);
}

/// From the first division of the problem that the libraries have any for.
std::vector<LibraryKernel> Chooser::candidates(const Problem& problem, int count) const {
  for (const Division& division : divisions_of(problem)) {
    std::vector<LibraryKernel> kernels;
    try {
      kernels = libraries_->gpu_.driver().library_kernels(division.head, libraries_->options_.workspace_limit, count);
    } catch (const Error& error) {
      libraries_->warn(fmt::format("{}; slower, generated kernels run in its place", error.what()));
      break;
    }
    for (LibraryKernel& kernel : kernels) kernel = with_rest(kernel, division.rest, extents_of(problem));
    if (!kernels.empty()) return kernels;
  }
  return {};
}

LibraryKernel Chooser::with_rest(const LibraryKernel& head, const Epilogue& rest, const Extents& extents) const {
  if (!rest.bias && !rest.residual && !rest.activation) return head;
  const int64_t count = extents.output / lanes_;
  const Dispatch finish =
      epilogue_.over(count, Words().ints({count}).divisor(extents.columns / lanes_).attributes(activation_));
  const auto launch = [start = head.launch, finish, rest](Stream& stream, LibraryOperands operands) {
    const void* bias = rest.bias ? std::exchange(operands.inputs[kBias], nullptr) : nullptr;
    const void* residual = rest.residual ? std::exchange(operands.inputs[kResidual], nullptr) : nullptr;
    start(stream, operands);
    finish(stream, {bias, residual, operands.output});
  };
  return {head.name, head.workspace_bytes, launch};
}

Libraries::Verdict Chooser::judge(const Problem& problem, std::vector<LibraryKernel> kernels,
                                  const LibraryKernel& twin) const {
  const bool tune = libraries_->options_.tune;
  const Audition audition(libraries_->gpu_, extents_of(problem), twin);
  const auto passes = [&](const LibraryKernel& kernel) {
    std::string fault = "its result differs from the generated kernel's";
    try {
      if (audition.agrees(kernel)) return true;
    } catch (const Error& error) {
      fault = error.what();
    }
    libraries_->warn(
        invalid("dropped a kernel of {} for the {}: {}", kernel.name, describe(problem), fault).within(place_).what());
    return false;
  };

  Libraries::Verdict verdict;
  double best = tune ? audition.seconds(twin) : 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (!passes(kernels[i])) {
      verdict.trusted = verdict.trusted && i > 0;
      if (!tune && i == 0) kernels = candidates(problem, kSpares);
    } else if (!tune) {
      return {kernels[i], verdict.trusted};
    } else if (const double seconds = audition.seconds(kernels[i]); seconds < best) {
      best = seconds;
      verdict.kernel = kernels[i];
    }
  }
  return verdict;
}

}  // namespace stretto::gpu
