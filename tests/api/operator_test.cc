// Custom operators written in C++.
#include <thread>

#include "support.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// It doubles its input and passes it to test::Repeat, with times = 2, mode = "tile" and no second input.
constexpr const char* kModel = STRETTO_FIXTURES "/custom.onnx";

Engine load_with(Operator op) { return Engine::load(kModel, {.operators = {{"test::Repeat", std::move(op)}}}); }

std::vector<TensorType> repeat_types(const Call& call) {
  const int64_t times = std::get<Tensor>(call.attributes().at("times")).values<int64_t>()[0];
  return {{call.input(0).dtype(), {call.input(0).shape()[0] * times}}};
}

void repeat(const Call& call) {
  EXPECT_EQ(std::get<std::string>(call.attributes().at("mode")), "tile");
  EXPECT_FALSE(call.input(1));
  const std::span from = call.input(0).values<float>();
  const std::span to = call.output(0).values<float>();
  for (size_t i = 0; i < to.size(); ++i) to[i] = from[i % from.size()];
}

TEST(ApiOperator, RunsAtEveryShape) {
  const Engine engine = load_with({repeat_types, repeat});
  EXPECT_THAT(values_of(engine.run({floats({2}, {1, 2})})[0]), ElementsAre(2, 4, 2, 4));
  EXPECT_THAT(values_of(engine.run({floats({1}, {3})})[0]), ElementsAre(6, 6));
  EXPECT_THAT(engine.run({floats({0}, {})})[0].shape(), ElementsAre(0));
}

TEST(ApiOperator, IsUnsupportedUntilSupplied) {
  EXPECT_THAT([] { Engine::load(kModel); }, fails_with(ErrorKind::kUnsupported, "Repeat"));
  EXPECT_THAT([] { load_with({.kernel = repeat}); }, fails_with(ErrorKind::kInvalidArgument, "shape rule"));
}

TEST(ApiOperator, AnExceptionFailsOnlyThatRun) {
  const Engine engine = load_with({repeat_types, [](const Call& call) {
                                     if (call.input(0).values<float>()[0] < 0) throw std::domain_error("below zero");
                                     repeat(call);
                                   }});
  EXPECT_THAT([&] { engine.run({floats({1}, {-1})}); }, ThrowsMessage<Error>(HasSubstr("below zero")));
  EXPECT_THAT(values_of(engine.run({floats({1}, {1})})[0]), ElementsAre(2, 2));
}

TEST(ApiOperator, MustDeclareEveryOutput) {
  const auto declare_nothing = [](const Call&) { return std::vector<TensorType>(); };
  EXPECT_THAT([&] { load_with({declare_nothing, repeat}).run({floats({1}, {1})}); },
              ThrowsMessage<Error>(HasSubstr("gave 0 types")));
}

TEST(ApiOperator, IsReleasedWithTheLastEngine) {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  {
    const Engine clone = load_with({repeat_types, [kept = std::move(token)](const Call&) {}}).clone();
    EXPECT_FALSE(watch.expired());
  }
  EXPECT_TRUE(watch.expired());
}

TEST(ApiConcurrency, CustomOperatorsRunOnManyThreads) {
  const Engine engine = load_with({repeat_types, repeat});
  const auto work = [&](float value) {
    for (int64_t size = 1; size <= 20; ++size) {
      const Tensor output = engine.run({floats({size}, std::vector<float>(size, value))})[0];
      EXPECT_EQ(values_of(output), std::vector<float>(2 * size, 2 * value));
    }
  };
  const std::jthread first(work, 1.0F);
  const std::jthread second(work, 2.0F);
}

}  // namespace
}  // namespace stretto::test
