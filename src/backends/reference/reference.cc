#include "backends/reference/reference.h"

#include "ir/evaluate.h"

namespace stretto {
namespace {

std::vector<Tensor> placed_at(std::span<const Tensor> types, std::span<void* const> addresses) {
  std::vector<Tensor> tensors(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i]) tensors[i] = Tensor::borrow(types[i].dtype(), types[i].shape(), addresses[i]);
  }
  return tensors;
}

Call plan(const Site& site) {
  return {"reference", [op = site.op, inputs = std::vector(site.inputs.begin(), site.inputs.end()),
                        outputs = std::vector(site.outputs.begin(), site.outputs.end())](const Frame& frame) {
            evaluate_into(op, placed_at(inputs, frame.inputs), placed_at(outputs, frame.outputs));
          }};
}

class Reference final : public Backend {
 public:
  std::string_view name() const override { return "reference"; }
  std::optional<Kernel> lower(const Node& node) override { return Kernel{plan, iota(0, std::ssize(node.inputs()))}; }
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend() { return std::make_shared<Reference>(); }

}  // namespace stretto
