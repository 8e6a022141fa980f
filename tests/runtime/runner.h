// Runs a graph in text form through the whole runtime.
#pragma once

#include <string_view>
#include <vector>

#include "backends/registry.h"
#include "ir/text.h"
#include "runtime/program.h"

namespace stretto::test {

using Floats = std::vector<float>;

inline Tensor floats(Ints shape, const Floats& values) { return Tensor::of(DType::kF32, std::move(shape), values); }
inline Tensor ints(Ints shape, const Ints& values) { return Tensor::of(DType::kI64, std::move(shape), values); }
inline Tensor truth(bool value) { return Tensor::of(DType::kBool, {}, Ints{value ? 1 : 0}); }

class Runner {
 public:
  explicit Runner(std::string_view text, ProgramOptions options = {make_backends({})})
      : threads_(options.threads), graph_(parse_graph(text)), program_(graph_, std::move(options)) {}

  const Program& program() const { return program_; }

  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs, Observer* observer = nullptr) {
    std::vector<const Tensor*> pointers;
    for (const Tensor& input : inputs) pointers.push_back(&input);
    std::vector<Tensor> outputs(graph_.outputs().size());
    const ContextPool::Lease context = contexts_.borrow();
    Team team(threads_);
    program_.run(pointers, outputs, {*context, team, observer});
    return outputs;
  }

 private:
  int threads_;
  Graph graph_;
  Program program_;
  ContextPool contexts_;
};

}  // namespace stretto::test
