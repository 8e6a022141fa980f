// Operators that move elements by a fixed pattern, and Gather.
#include "backends/harness.h"

namespace stretto::test {
namespace {

TEST(Transpose, TakesAnyOrder) {
  for_each_seed(200, [](Random& random) {
    const int64_t rank = random.between(1, 5);
    check(op::Transpose{random.permutation(rank)}, {random.any_tensor(random.shape(rank, rank < 3   ? 150
                                                                                         : rank < 4 ? 30
                                                                                                    : 7))});
  });
}

TEST(Transpose, TurnsImagesOfFewChannels) {
  for (int64_t channels = 2; channels <= 5; ++channels) {
    Random random(channels);
    check(op::Transpose{{0, 2, 3, 1}}, {random.floats({2, channels, 61, 67})});
    check(op::Transpose{{0, 3, 1, 2}}, {random.floats({2, 61, 67, channels})});
  }
}

TEST(Slice, StepsInBothDirections) {
  for_each_seed(150, [](Random& random) {
    const Ints shape = random.shape(random.between(1, 4), 14);
    op::Slice slice;
    for (const int64_t size : shape) {
      const int64_t step = random.pick({1, 1, 1, 2, 3, -1, -2});
      const int64_t start = size == 0 ? 0 : random.between(0, size - 1);
      const int64_t room = size == 0 ? 0 : 1 + (step > 0 ? (size - 1 - start) / step : start / -step);
      slice.starts.emplace_back(start);
      slice.sizes.emplace_back(room == 0 || random.chance(0.5) ? room : random.size(room));
      slice.steps.push_back(step);
    }
    check(slice, {random.any_tensor(shape)});
  });
}

TEST(Expand, Broadcasts) {
  for_each_seed(80, [](Random& random) {
    const Ints shape = random.shape(random.between(0, 4), 13);
    check(op::Expand{to_shape(shape)}, {random.any_tensor(random.narrowed(shape))});
  });
}

TEST(Concat, JoinsAlongAnyAxis) {
  for_each_seed(80, [](Random& random) {
    Ints shape = random.shape(random.between(1, 4), 12);
    const int64_t axis = random.between(0, std::ssize(shape) - 1);
    std::vector<Tensor> parts{random.any_tensor(shape)};
    for (int64_t more = random.between(0, 3); more > 0; --more) {
      shape[axis] = random.between(0, 20);
      parts.push_back(random.tensor(parts[0].dtype(), shape, 0, 99));
    }
    check(op::Concat{axis}, parts);
  });
}

TEST(Bitcast, KeepsTheBits) { check(op::Bitcast{DType::kI32}, {Random(0).floats({3, 11})}); }

TEST(Pad, TakesEveryModeAndBordersWiderThanTheData) {
  for_each_seed(300, [](Random& random) {
    op::Pad pad{
        .mode = random.pick({op::PadMode::kConstant, op::PadMode::kEdge, op::PadMode::kReflect, op::PadMode::kWrap})};
    const bool constant = pad.mode == op::PadMode::kConstant;
    Ints shape(random.between(1, 3));
    for (int64_t& size : shape) {
      size = constant ? random.size(7) : random.positive_size(7);
      const int64_t before = random.between(constant ? -size - 1 : 1 - size, 11);
      pad.before.emplace_back(before);
      pad.after.emplace_back(random.between(constant ? -size - before : 1 - size - std::min<int64_t>(before, 0), 11));
    }
    const Tensor x = random.any_tensor(shape);
    check(pad, {x, random.chance(0.5) ? random.tensor(x.dtype(), {}, 1, 9) : Tensor()});
  });
}

TEST(Gather, TakesIndicesOfAnyShapeFromEitherEnd) {
  for_each_seed(100, [](Random& random) {
    Ints shape = random.shape(random.between(1, 3), 25);
    const int64_t axis = random.between(0, std::ssize(shape) - 1);
    const auto size = static_cast<double>(shape[axis] = random.positive_size(25));
    const DType index_type = random.pick({DType::kI32, DType::kI64});
    check(op::Gather{axis},
          {random.any_tensor(shape), random.tensor(index_type, random.shape(random.between(0, 2), 9), -size, size)});
  });
}

TEST(Gather, RefusesAnIndexOutOfRangeOnAnyThread) {
  Ints indices(4000, 1);
  for (const int64_t index : {5, -6}) {
    indices.back() = index;
    check_refused(op::Gather{0}, {Random(0).floats({5, 64}), Tensor::of(DType::kI64, {4000}, indices)},
                  "index " + std::to_string(index) + " is out of range for an axis of size 5");
  }
}

}  // namespace
}  // namespace stretto::test
