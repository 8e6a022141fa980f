// A library's kernels run only where they agree with their generated twin.
#include <gmock/gmock.h>

#include "backends/gpu/kernels/tiles.h"
#include "gpu/spy.h"
#include "runtime/profile.h"

namespace stretto::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Kernels = std::vector<gpu::LibraryKernel>;

constexpr std::string_view kLayer = R"(
  input x: f32[N, K] input w: f32[K, M] input bias: f32[M] input residual: f32[N, M]
  output y = matmul(x, w, bias, residual, activation=abs) @ "layer" "Gemm")";

class Libraries : public testing::Test {
 protected:
  void load(const gpu::Options& options = {}) {
    backends_ = backends_on(gpu_, options);
    runner_.emplace(kLayer, ProgramOptions{backends_});
  }

  /// Checks the result, and returns the name of the kernel that gave it.
  std::string run(int64_t rows, int64_t depth = 9, int64_t columns = 5) {
    const std::vector inputs{counting({rows, depth}), counting({depth, columns}), counting({columns}),
                             counting({rows, columns})};
    Profile profile;
    EXPECT_EQ((*runner_)(inputs, &profile), Runner(kLayer)(inputs));
    return std::string(profile.entries().at(0).kernel);
  }

  gpu::LibraryKernel solver(std::string_view name, const gpu::Problem& problem, int64_t terms_left_out = 0) const {
    auto product = std::get<gpu::MatMulProblem>(problem);
    product.k -= terms_left_out;
    return {name, 0, gpu::TiledMatMul(*gpu_, DType::kF32, product.activation, 2).plan(product).launch};
  }

  std::vector<std::string> warnings() const { return backends_[0]->warnings(); }

  std::shared_ptr<Spy> spy_ = std::make_shared<Spy>();
  std::shared_ptr<gpu::Gpu> gpu_ = std::make_shared<gpu::Gpu>(spy_);
  Backends backends_;
  std::optional<Runner> runner_;
};

TEST_F(Libraries, AreUsedAtEverySizeOnceTheyHaveAgreed) {
  spy_->library = [&](const gpu::Problem& problem) { return Kernels{solver("right", problem)}; };
  load();
  EXPECT_EQ(run(3), "right");
  EXPECT_EQ(run(7), "right");
  EXPECT_THAT(warnings(), IsEmpty());
  EXPECT_EQ(run(3, 0), "tiles");
}

TEST_F(Libraries, LeaveWhatTheyLackOfTheEpilogueToAGeneratedKernel) {
  for (const int steps : {0, 1, 2}) {
    spy_->library = [&](const gpu::Problem& problem) {
      const auto& p = std::get<gpu::MatMulProblem>(problem);
      const int asked = int{p.bias} + int{p.residual} + int{p.activation.fn != op::UnaryFn::kIdentity};
      return asked <= steps ? Kernels{solver("partial", problem)} : Kernels{};
    };
    load();
    EXPECT_EQ(run(3), "partial");
    EXPECT_THAT(warnings(), IsEmpty());
  }
}

TEST_F(Libraries, LoseAKernelThatDisagreesFailsOrWritesNothing) {
  spy_->library = [&](const gpu::Problem& problem) {
    return Kernels{solver("wrong", problem, 1),
                   {"failing", 0, [](Stream&, const gpu::LibraryOperands&) { throw internal_error("no such luck"); }},
                   {"idle", 0, [](Stream&, const gpu::LibraryOperands&) {}},
                   solver("right", problem)};
  };
  load();
  EXPECT_EQ(run(3), "right");
  EXPECT_THAT(warnings(),
              ElementsAre(AllOf(HasSubstr("node \"layer\" (Gemm): dropped a kernel of wrong"), HasSubstr("differs")),
                          HasSubstr("no such luck"), HasSubstr("idle")));
  EXPECT_EQ(run(4), "tiles");
}

TEST_F(Libraries, MayBeMissing) {
  spy_->library = [](const gpu::Problem&) -> Kernels { throw unsupported("there is no library"); };
  load();
  EXPECT_EQ(run(3), "tiles");
  EXPECT_EQ(run(4), "tiles");
  EXPECT_THAT(warnings(), ElementsAre(HasSubstr("there is no library; slower, generated kernels run")));
}

TEST_F(Libraries, AreTimedOnlyOnRequest) {
  int launches = 0;
  spy_->library = [&](const gpu::Problem& problem) {
    const auto launch = [&launches, solve = solver("", problem).launch](Stream& stream,
                                                                        const gpu::LibraryOperands& operands) {
      ++launches;
      for (int i = 0; i < 300; ++i) solve(stream, operands);
    };
    return Kernels{{"wasteful", 0, launch}};
  };
  load();
  EXPECT_EQ(run(3), "wasteful");
  EXPECT_EQ(launches, 2);
  load({.tune = true});
  EXPECT_EQ(run(3), "tiles");
}

TEST_F(Libraries, IncludeClblastWithinTheWorkspaceLimit) {
  load();
  EXPECT_EQ(run(70, 130, 131), "clblast");
  EXPECT_EQ(run(1031, 1001, 1003), "clblast");
  EXPECT_THAT(warnings(), IsEmpty());
  load({.workspace_limit = 0});
  EXPECT_EQ(run(1031, 1001, 1003), "tiles");
}

}  // namespace
}  // namespace stretto::test
