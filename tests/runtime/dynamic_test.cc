// Sizes that depend on data, branches and loops.
#include <gmock/gmock.h>

#include "ir/errors.h"
#include "runtime/runner.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;

size_t stage_count(std::string_view text) {
  Graph graph = parse_graph(text);
  const Backends backends = make_backends({});
  return make_schedule(graph, partition(graph, backends)).stages.size();
}

TEST(Stages, PassOnValuesAndSizesThatDependOnData) {
  constexpr std::string_view kText = R"(
    input x: f32[N]
    early = neg(x)
    keep = less(0, x)
    read_sizes(reduce(cast(keep, to=i64), axes=[0]), symbols=["K"], natural=true)
    output y = gather(early, reshape(non_zero(keep, count=K), shape=[K]))
    output early)";
  EXPECT_EQ(stage_count(kText), 2);
  Runner run(kText);
  EXPECT_THAT(run({floats({3}, {1, -2, 3})}), ElementsAre(floats({2}, {-1, -3}), floats({3}, {-1, 2, -3})));
  EXPECT_THAT(run({floats({3}, {-1, -2, -3})}), ElementsAre(floats({0}, {}), floats({3}, {1, 2, 3})));
}

TEST(Stages, AreNotSplitBySizesThatFollowFromSizes) {
  constexpr std::string_view kText = R"(
    input x: f32[N]
    read_sizes(cast(sqrt(sizes(values=[N], shape=[1], dtype=f32)), to=i64), symbols=["K"], natural=true)
    output y = reshape(x, shape=[K, K]))";
  EXPECT_EQ(stage_count(kText), 1);
  Runner run(kText);
  for (const int64_t side : {2, 3, 2})
    EXPECT_EQ(run({Tensor::zeros(DType::kF32, {side * side})})[0].shape(), (Ints{side, side}));
}

TEST(Stages, RefuseANegativeSize) {
  Runner run(R"(
    input n: i64[1]
    read_sizes(n, symbols=["K"], natural=true)
    output y = iota(count=K))");
  EXPECT_EQ(run({ints({1}, {2})})[0], ints({2}, {0, 1}));
  EXPECT_TRUE(fails_with("-1 is not a possible size", [&] { run({ints({1}, {-1})}); }));
}

TEST(If, RunsOneBranchAndTakesItsSize) {
  Runner run(R"(
    input c: bool[], x: f32[N]
    chosen = if(c, x, then_branch={
      input a: f32[N]
      output y = concat(a, a)
    }, else_branch={
      input a: f32[N]
      output y = a
    }, results={types=[f32[K]], symbols=["K"]})
    output y = add(chosen, cast(iota(count=K), to=f32)))");
  EXPECT_EQ(run({truth(true), floats({2}, {10, 20})})[0], floats({4}, {10, 21, 12, 23}));
  EXPECT_EQ(run({truth(false), floats({2}, {10, 20})})[0], floats({2}, {10, 21}));
}

TEST(Loop, CarriesAGrowingValueAndStacksItems) {
  Runner run(R"(
    input limit: i64[], go: bool[], start: i64[N], stop: i64[]
    grown, squares = loop(limit, go, start, stop, carried=1, body={
      input i: i64[], list: i64[L], last: i64[]
      output go_on = less(i, last)
      output next = concat(list, reshape(i, shape=[1]))
      output item = mul(i, i)
    }, results={types=[i64[K], i64[T]], symbols=["K", "T"]})
    output grown, squares)");
  const Tensor start = ints({1}, {9});
  EXPECT_THAT(run({ints({}, {2}), truth(true), start, ints({}, {7})}),
              ElementsAre(ints({3}, {9, 0, 1}), ints({2}, {0, 1})));
  EXPECT_THAT(run({ints({}, {50}), truth(true), start, ints({}, {2})}),
              ElementsAre(ints({4}, {9, 0, 1, 2}), ints({3}, {0, 1, 4})));
  EXPECT_THAT(run({ints({}, {50}), truth(false), start, ints({}, {2})}), ElementsAre(start, ints({0}, {})));
}

}  // namespace
}  // namespace stretto::test
