#include "runtime/plan.h"

#include "base/error.h"
#include "runtime/profile.h"

namespace stretto {

void Plan::run(std::span<const Tensor* const> inputs, std::span<const Tensor> results,
               const Execution& execution) const {
  Context& context = execution.context;
  std::byte* arena = context.arena(arena_bytes);
  context.bases.assign({nullptr, arena});
  for (const Tensor* input : inputs) context.bases.push_back(input->mutable_bytes());
  for (const Tensor& result : results) context.bases.push_back(result.mutable_bytes());

  for (const Step& step : steps) {
    context.operands.clear();
    for (const Address& address : step.operands) {
      const uintptr_t at = reinterpret_cast<uintptr_t>(context.bases[address.base]) + address.offset;
      context.operands.push_back(reinterpret_cast<void*>(at));  // NOLINT(performance-no-int-to-ptr)
    }
    const std::span operands(context.operands);
    const Frame frame{operands.first(step.input_count), operands.subspan(step.input_count), arena + step.scratch_offset,
                      execution.team};
    const bool timed = execution.profile != nullptr && step.node != nullptr;
    const auto start = timed ? Profile::Clock::now() : Profile::Clock::time_point();
    try {
      step.call.run(frame);
    } catch (const Error& error) {
      throw step.node != nullptr ? blame_inputs(error, *step.node) : error;
    }
    if (timed) execution.profile->add(*step.node, step.call.name, step.flops, start);
  }
}

Error blame_inputs(const Error& error, const Node& node) {
  const ErrorKind kind = error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kBadInput : error.kind();
  return Error(kind, error.what()).within(describe(node.origin()));
}

void bind_sizes(const op::ReadSizes& read, const Tensor& x, Bindings& bindings) {
  const Ints values = x.to_vector<int64_t>();
  if (values.size() != read.symbols.size())
    throw bad_input("expected {} sizes, got {}", read.symbols.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (read.natural && (values[i] < 0 || values[i] > kMaxSize))
      throw bad_input("{} is not a possible size", values[i]);
    bindings[read.symbols[i]] = values[i];
  }
}

}  // namespace stretto
