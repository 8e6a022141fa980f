// Elementwise operators: accuracy over the whole range of floats, every type, and every way of broadcasting.
#include <cmath>
#include <limits>

#include "backends/harness.h"

namespace stretto::test {
namespace {

using op::BinaryFn;
using op::UnaryFn;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kLargest = std::numeric_limits<float>::max();

/// The special values, the ends of each function's range, and a sweep of magnitudes.
std::vector<float> awkward_floats() {
  std::vector<float> values{kNan};
  std::vector<float> sizes{0,   0.5F, 1,   1.5F, 2.5F, 6,       87,       88.5F,    88.8F,
                           104, 200,  999, 1001, 4e4F, 8388609, kLargest, kInfinity};
  for (int i = -400; i < 400; ++i) sizes.push_back(std::pow(10.0F, static_cast<float>(i) * 0.0925F));
  for (int i = 1; i < 1000; ++i) sizes.push_back(static_cast<float>(i) * 0.0123F);
  for (const float size : sizes) values.insert(values.end(), {size, -size});
  return values;
}

Tensor vector_of(const std::vector<float>& values) { return Tensor::of(DType::kF32, {std::ssize(values)}, values); }

template <typename Enum>
std::vector<Enum> all_of() {
  std::vector<Enum> values;
  while (!name(static_cast<Enum>(values.size())).empty()) values.push_back(static_cast<Enum>(values.size()));
  return values;
}

TEST(Unary, IsAccurateOverTheWholeRange) {
  const Tensor x = vector_of(awkward_floats());
  for (const UnaryFn fn : all_of<UnaryFn>()) {
    if (fn == UnaryFn::kNot) continue;
    // A few units in the last place. Results at the edge of the denormals may be 0; and a function that passes through
    // or tends to 0 by cancellation is held to an absolute error there.
    const bool cancels = fn == UnaryFn::kGelu || fn == UnaryFn::kGeluTanh || fn == UnaryFn::kSin ||
                         fn == UnaryFn::kCos || fn == UnaryFn::kHardSigmoid || fn == UnaryFn::kHardSwish;
    check(op::Unary{fn, 0.25F, 0.75F}, {x}, {.of_itself = 5e-7, .absolute = cancels ? 3e-7 : 2e-36});
  }
}

TEST(Unary, TakesAnyLength) {
  for (int64_t length = 0; length <= 40; ++length) check(op::kRelu, {Random(length).floats({length})});
}

TEST(Binary, AgreesOnEveryPairOfSpecialValues) {
  const std::vector<float> values{0, -0.0F, 1, -1, 2, -3, 0.5F, -2.5F, 7.25F, 1e10F, kInfinity, -kInfinity, kNan};
  const Tensor row = vector_of(values);
  for (const BinaryFn fn : all_of<BinaryFn>()) {
    if (fn >= BinaryFn::kAnd && fn <= BinaryFn::kShiftRight) continue;
    check(op::Binary{fn}, {row.reshaped({row.count(), 1}), row},
          {.of_itself = fn == BinaryFn::kPow ? 2e-6 : 0, .absolute = 2e-38});
  }
}

TEST(Binary, RaisesToFractionalPowers) {
  Random random(0);
  check(op::Binary{BinaryFn::kPow}, {random.floats({999}, 0, 20), random.floats({999}, -3, 3)}, {.of_itself = 2e-6});
}

TEST(Binary, Broadcasts) {
  for_each_seed(150, [](Random& random) {
    Ints shape = random.shape(random.between(0, 4), 7);
    if (!shape.empty() && random.chance(0.3))
      shape[random.between(0, std::ssize(shape) - 1)] = random.between(500, 2500);
    if (product(shape) > 100'000) return;
    const BinaryFn fn = random.pick({BinaryFn::kSub, BinaryFn::kMul, BinaryFn::kLess});
    check(op::Binary{fn}, {random.floats(random.narrowed(shape)), random.floats(random.narrowed(shape))});
  });
}

TEST(Elementwise, TakesEveryIntegerType) {
  for (const DType dtype : {DType::kI8, DType::kI16, DType::kI32, DType::kI64, DType::kU8, DType::kU32, DType::kU64}) {
    Random random(1);
    const Tensor a = random.tensor(dtype, {3, 19}, -3e9, 3e9);
    for (const UnaryFn fn : {UnaryFn::kAbs, UnaryFn::kNeg, UnaryFn::kSign, UnaryFn::kNot}) check(op::Unary{fn}, {a});
    for (const BinaryFn fn : all_of<BinaryFn>()) check(op::Binary{fn}, {a, random.tensor(dtype, {19}, 1, 70)});
  }
}

TEST(Elementwise, TakesBools) {
  Random random(2);
  const Tensor a = random.tensor(DType::kBool, {5, 1}, 0, 2);
  const Tensor b = random.tensor(DType::kBool, {37}, 0, 2);
  check(op::Unary{UnaryFn::kNot}, {b});
  for (const BinaryFn fn : {BinaryFn::kAnd, BinaryFn::kOr, BinaryFn::kXor, BinaryFn::kMax, BinaryFn::kEqual}) {
    check(op::Binary{fn}, {a, b});
  }
}

TEST(Binary, RefusesToDivideAnIntegerByZero) {
  const Tensor zero = Tensor::zeros(DType::kI32, {1});
  check_refused(op::Binary{BinaryFn::kDiv}, {zero, zero}, "divided by 0");
}

TEST(Cast, ConvertsBetweenAllTypes) {
  const std::vector<double> values{0, 1, -1, 0.5, -2.75, 127, 128, 300, 65520, -7e4, 3e9, 1e19, -1e30, kInfinity, kNan};
  for (int from = 0; from < kDTypeCount; ++from) {
    const Tensor x = Tensor::of(static_cast<DType>(from), {std::ssize(values)}, values);
    for (int to = 0; to < kDTypeCount; ++to) check(op::Cast{static_cast<DType>(to)}, {x});
  }
}

TEST(Select, BroadcastsAnyType) {
  for_each_seed(60, [](Random& random) {
    const Ints shape = random.shape(random.between(0, 3), 40);
    const Tensor a = random.any_tensor(random.narrowed(shape));
    check(op::Select{}, {random.tensor(DType::kBool, random.narrowed(shape), 0, 2), a,
                         random.tensor(a.dtype(), random.narrowed(shape), 0, 9)});
  });
}

TEST(Chain, ReusesInputsAndEarlierSteps) {
  const op::Chain chain{{{op::Binary{BinaryFn::kMul}, {0, 1}},
                         {op::Unary{UnaryFn::kTanh}, {3}},
                         {op::Binary{BinaryFn::kAdd}, {4, 2}},
                         {op::Binary{BinaryFn::kMul}, {5, 3}}}};
  for_each_seed(40, [&](Random& random) {
    const Ints shape = random.shape(3, 45);
    check(chain, {random.floats(shape), random.floats(random.narrowed(shape)), random.floats(random.narrowed(shape))},
          kSummed);
  });
}

TEST(Sources, FollowFromSizes) {
  check(op::Iota{37}, {});
  check(op::Sizes{{2, 3, 5, 7}, {2, 2}, DType::kI32}, {});
}

}  // namespace
}  // namespace stretto::test
