// Loops that run a cell become recurrent operators, which then take over what is spelled out around them.
#include <fmt/core.h>

#include "ir/text.h"
#include "passes/optimize.h"
#include "rewrites.h"

namespace stretto {
namespace {

constexpr const char* kSequence = "x: f32[T, B, 3], h0: f32[B, 4], c0: f32[B, 4], mask: bool[T, B, 1]";

/// A loop whose step computes h2 and c2 from xt, h and c, and gives y. `on` is the step's mask.
std::string loop_of(const std::string& step) {
  return fmt::format(R"(
      h, c, y = loop(sizes(values=[T], shape=[]), bool[] {{1}}, h0, c0, x, mask, carried=2, body={{
        input t: i64[], h: f32[B, 4], c: f32[B, 4], x: f32[T, B, 3], mask: bool[T, B, 1]
        xt = gather(x, cast(t, to=i32))
        on = gather(mask, t)
        {}
        output go = bool[] {{1}}, h2, c2, y
      }}, results={{types=[f32[B, 4], f32[B, 4], f32[T, B, 4]]}})
  )",
                     step);
}

/// Four columns of a sum, from this one on.
std::string columns(const std::string& sum, int first) {
  return fmt::format("slice({}, starts=[0, {}], sizes=[B, 4], steps=[1, 1])", sum, first);
}

/// The layer with weights for this many gates. `rest` is its other operands and attributes.
std::string layer_of(int gates, const std::string& rest) {
  return fmt::format("recurrent(x, f32[1, {0}, 3] random, f32[1, {0}, 4] random, f32[1, 2, {0}] random, {1})",
                     4 * gates, rest);
}

const char* const kRnnSum = "add(matmul(xt, f32[3, 4] random(1)), matmul(h, f32[4, 4] random(2)))";

std::string lstm_step(const std::string& output_gate = "sigmoid") {
  return fmt::format(R"(
      z = add(matmul(concat(xt, h, axis=1), f32[7, 16] random(1)), f32[16] random(2))
      fresh_c = add(mul(c, sigmoid(add({}, 1))), mul(tanh({}), sigmoid({})))
      fresh_h = mul(tanh(fresh_c), {}({}))
  )",
                     columns("z", 8), columns("z", 4), columns("z", 0), output_gate, columns("z", 12));
}

TEST(RecurrentLoop, SimpleCell) {
  EXPECT_TRUE(rewrites("fuse-recurrent-loop", kSequence,
                       loop_of(fmt::format("h2 = relu({}) c2 = neg(c) y = identity(h2)", kRnnSum)) + "output y",
                       "all, h = " + layer_of(1, "_, reshape(h0, shape=[1, B, 4]), cell=rnn, activations=[relu]") +
                           "output y = reshape(all, shape=[T, B, 4])"));
}

TEST(RecurrentLoop, LstmWithOneKernelAndAForgetBias) {
  EXPECT_TRUE(rewrites(
      "fuse-recurrent-loop", kSequence,
      loop_of(lstm_step() + "h2 = identity(fresh_h) c2 = identity(fresh_c) y = identity(h2)") + "output c",
      "all, h, last = " +
          layer_of(4,
                   "_, reshape(h0, shape=[1, B, 4]), reshape(c0, shape=[1, B, 4]), activations=[sigmoid, tanh, tanh]") +
          "output c = reshape(last, shape=[B, 4])"));
}

TEST(RecurrentLoop, GruWithTheResetBeforeOrAfterTheProduct) {
  for (const bool after : {false, true}) {
    const std::string step =
        fmt::format(R"(
        u = add(matmul(xt, f32[3, 12] random(1)), f32[12] random(2))
        v = add(matmul(h, f32[4, 12] random(3)), f32[12] random(4))
        z = sigmoid(add({}, {}))
        r = sigmoid(add({}, {}))
        h2 = add(mul(z, h), mul(sub(1, z), tanh(add({}, {}))))
        c2 = identity(c) y = identity(h2))",
                    columns("u", 0), columns("v", 0), columns("u", 4), columns("v", 4), columns("u", 8),
                    after ? "mul(r, " + columns("v", 8) + ")" : "matmul(mul(r, h), f32[4, 4] random(5))");
    const std::string rest =
        fmt::format("_, reshape(h0, shape=[1, B, 4]), cell=gru, activations=[sigmoid, tanh], reset_after={}", after);
    EXPECT_TRUE(rewrites("fuse-recurrent-loop", kSequence, loop_of(step) + "output h",
                         "all, last = " + layer_of(3, rest) + "output h = reshape(last, shape=[B, 4])"));
  }
}

TEST(RecurrentLoop, NumbersAreNoGates) {
  EXPECT_TRUE(
      spares("fuse-recurrent-loop", kSequence,
             loop_of("c2 = add(mul(c, 0.9), mul(tanh(h), 0.1)) h2 = mul(c2, 2) y = identity(h2)") + "output h"));
}

TEST(RecurrentLoop, ReadsNoWeightsPastTheirEnd) {
  const std::string step = R"(
      wide = concat(expand(f32[] {1}, shape=[B, 10000000]), expand(f32[] {1}, shape=[B, T - 10000000]), axis=1)
      h2 = tanh(matmul(wide, f32[3, 4] random)) c2 = neg(c) y = identity(h2))";
  Graph graph = parse_graph(fmt::format("input {} {} output h", kSequence, loop_of(step)));
  EXPECT_FALSE(optimize(graph).contains("fuse-recurrent-loop"));
}

TEST(RecurrentLoop, MaskedStepsKeepTheState) {
  const std::string kept = lstm_step() + "h2 = select(on, fresh_h, h) c2 = select(on, fresh_c, c) ";
  for (const char* item : {"y = identity(h2)", "y = select(on, fresh_h, f32[] {0})"}) {
    const std::string graph = loop_of(kept + item) + "output h, c, y";
    EXPECT_TRUE(keeps_meaning(fmt::format("input {} {}", kSequence, graph)));
    EXPECT_FALSE(spares("fuse-recurrent-loop", kSequence, graph));
  }
}

TEST(RecurrentLoop, NearMissesStayLoops) {
  for (const std::string& step : {
           lstm_step("tanh") + "h2 = identity(fresh_h) c2 = identity(fresh_c) y = identity(h2)",  // Unlike gates.
           lstm_step() + "h2 = select(on, fresh_h, h) c2 = identity(fresh_c) y = identity(h2)",   // Half a mask.
           lstm_step() + "h2 = identity(fresh_h) c2 = identity(fresh_c) y = identity(c2)",        // Every cell state.
           fmt::format("h2 = tanh(add({}, c)) c2 = identity(c) y = identity(h2)", kRnnSum),       // A third term.
       }) {
    EXPECT_TRUE(spares("fuse-recurrent-loop", kSequence, loop_of(step) + "output y"));
  }
}

constexpr const char* kWeights = "f32[1, 4, 3] random(1), f32[1, 4, 4] random(2), cell=rnn, activations=[tanh]";

std::string flipped(const std::string& x, int width) {
  return fmt::format("slice({}, starts=[T - 1, 0, 0], sizes=[T, B, {}], steps=[-1, 1, 1])", x, width);
}

TEST(Directions, LastStepIsTheState) {
  const std::string layer = fmt::format("all, h = recurrent(x, {}) y = reshape(all, shape=[5, B, 4])", kWeights);
  EXPECT_TRUE(rewrites("read-last-state", "x: f32[5, B, 3]",
                       layer + "output last = slice(y, starts=[4, 0, 0], sizes=[1, B, 4], steps=[1, 1, 1])",
                       fmt::format("all, h = recurrent(x, {}) output last = h", kWeights)));
  EXPECT_TRUE(spares("read-last-state", "x: f32[5, B, 3]",
                     layer + "output last = slice(y, starts=[3, 0, 0], sizes=[1, B, 4], steps=[1, 1, 1])"));
}

TEST(Directions, FlipsBecomeTheReverse) {
  EXPECT_TRUE(rewrites(
      "reverse-recurrent", "x: f32[T, B, 3]",
      fmt::format("all, h = recurrent({}, {}) output y = {}", flipped("x", 3), kWeights,
                  flipped("reshape(all, shape=[T, B, 4])", 4)),
      fmt::format("all, h = recurrent(x, {}, direction=reverse) output y = reshape(all, shape=[T, B, 4])", kWeights)));
  EXPECT_TRUE(spares(
      "reverse-recurrent", "x: f32[T, B, 3]",
      fmt::format("y, h = recurrent(slice(x, starts=[0, B - 1, 0], sizes=[T, B, 3], steps=[1, -1, 1]), {}) output y",
                  kWeights)));
}

TEST(Directions, OppositeLayersPair) {
  const auto both = [](const std::string& second_input) {
    return fmt::format(R"(
        back, g = recurrent({}, f32[1, 4, 3] random(3), f32[1, 4, 4] random(4), cell=rnn, activations=[relu], direction=reverse)
        ahead, h = recurrent(x, {})
        output y = concat(reshape(ahead, shape=[T, B, 4]), reshape(back, shape=[T, B, 4]), axis=2))",
                       second_input, kWeights);
  };
  EXPECT_TRUE(rewrites("pair-directions", "x: f32[T, B, 3]", both("x"), R"(
      all, h = recurrent(x, f32[2, 4, 3] random, f32[2, 4, 4] random, cell=rnn, activations=[tanh, relu], direction=both)
      output y = reshape(all, shape=[T, B, 8]))"));
  EXPECT_TRUE(spares("pair-directions", "x: f32[T, B, 3]", both("neg(x)")));
}

}  // namespace
}  // namespace stretto
