// The C++ interface's tensors.
#include <array>

#include "support.h"

namespace stretto::test {
namespace {

using testing::ElementsAre;

static_assert(dtype_of<const float>() == DType::kFloat32 && dtype_of<double>() == DType::kFloat64);
static_assert(dtype_of<long long>() == DType::kInt64 && dtype_of<uint16_t>() == DType::kUInt16);
static_assert(dtype_of<bool>() == DType::kBool && dtype_of<int8_t>() == DType::kInt8);

template <class Range>
concept Wrappable = requires { Tensor::wrap(std::declval<Range>(), Shape()); };
static_assert(Wrappable<const std::vector<float>&> && Wrappable<std::span<int>>);
static_assert(!Wrappable<std::vector<float>>, "a temporary would leave the tensor dangling");

TEST(ApiTensor, StartsAsZeros) {
  const Tensor tensor = Tensor::zeros(DType::kInt16, {2, 3});
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
  EXPECT_EQ(tensor.byte_size(), 12U);
  EXPECT_EQ(std::ranges::count(tensor.values<int16_t>(), 0), 6);
}

TEST(ApiTensor, MayBeScalarEmptyOrAbsent) {
  EXPECT_EQ(Tensor::zeros(DType::kFloat32, {}).size(), 1U);
  EXPECT_TRUE(Tensor::zeros(DType::kFloat32, {4, 0}).values<float>().empty());
  std::vector<float> nothing;
  EXPECT_EQ(Tensor::wrap(nothing, {0, 2}).size(), 0U);
  EXPECT_FALSE(Tensor());
}

TEST(ApiTensor, WrapsWithoutCopying) {
  std::array<int32_t, 4> values = {1, 2, 3, 4};
  const Tensor tensor = Tensor::wrap(values, {2, 2});
  EXPECT_EQ(tensor.dtype(), DType::kInt32);
  EXPECT_EQ(tensor.data(), values.data());
}

TEST(ApiTensor, CopiesKeepTheMemoryAlive) {
  Tensor original = floats({2}, {1, 2});
  const Tensor copy = original;
  original.values<float>()[0] = 5;
  original = {};
  EXPECT_THAT(values_of(copy), ElementsAre(5, 2));
}

TEST(ApiTensor, RefusesWhatDoesNotFit) {
  std::array<float, 3> values{};
  constexpr auto kWrong = ErrorKind::kInvalidArgument;
  EXPECT_THAT([&] { Tensor::wrap(values, {2, 2}); }, fails_with(kWrong, "4 elements, but 3 were given"));
  EXPECT_THAT([&] { Tensor::wrap(values, {3}).values<int32_t>(); }, fails_with(kWrong, "float32, not int32"));
  EXPECT_THAT([] { Tensor::zeros(DType::kFloat32, {2, -3}); }, fails_with(kWrong, "-3"));
  const auto* odd_address = reinterpret_cast<const char*>(values.data()) + 1;
  EXPECT_THAT([&] { Tensor::wrap(DType::kFloat32, {1}, odd_address); }, fails_with(kWrong, "align"));
  EXPECT_THROW(Tensor::zeros(DType::kFloat32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
}

}  // namespace
}  // namespace stretto::test
