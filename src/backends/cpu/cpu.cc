#include "backends/cpu/cpu.h"

#include "backends/cpu/kernels.h"

namespace stretto {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(cpu::Isa isa, DType precision, const LayerSet& keep_f32)
      : machine_{isa, cpu::WeightCache(cpu::name(isa)), precision, keep_f32} {}

  std::string_view name() const override { return "cpu"; }
  int64_t weight_bytes() const override { return machine_.weights.bytes(); }
  std::vector<PackedWeights> packed_weights() const override { return machine_.weights.flat_forms(); }
  void offer(const PackedWeights& weights) override { machine_.weights.offer(weights); }

  std::optional<Kernel> lower(const Node& node) override {
    return std::visit(
        [&](const auto& op) -> std::optional<Kernel> {
          if constexpr (requires { cpu::lower(op, node, machine_); }) return cpu::lower(op, node, machine_);
          return std::nullopt;
        },
        node.op());
  }

 private:
  cpu::Machine machine_;
};

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Isa isa : cpu::supported_isas()) names.emplace_back(name(isa));
  return names;
}

std::shared_ptr<Backend> make_cpu_backend(const std::string& cap, DType precision, const LayerSet& keep_f32) {
  return std::make_shared<CpuBackend>(cpu::choose_isa(cap), precision, keep_f32);
}

}  // namespace stretto
