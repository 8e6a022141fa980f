// Tensors on a device through the C++ interface. OpenCL serves, since PoCL runs it on any machine.
#include <array>

#include "support.h"

namespace stretto::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;

constexpr const char* kModel = STRETTO_FIXTURES "/sum_and_difference.onnx";

class ApiDevice : public testing::Test {
 protected:
  const Engine engine_ = Engine::load(kModel, {.backend = "opencl"});
  const Tensor a_ = engine_.to_device(floats({2, 2}, {5, 7, 9, 11}));
  const Tensor b_ = floats({2, 2}, {1, 2, 3, 4});
};

TEST_F(ApiDevice, IsAmongThoseListed) {
  EXPECT_THAT(devices(), Contains(Field(&Device::name, engine_.device())));
  EXPECT_EQ(a_.device(), engine_.device());
}

TEST_F(ApiDevice, OutputsLieOnTheDeviceIfAnInputDoes) {
  EXPECT_EQ(engine_.run({b_, b_})[0].device(), "");
  const Tensor difference = engine_.run({a_, b_})[1];
  EXPECT_EQ(difference.device(), engine_.device());
  EXPECT_THAT(values_of(difference.to_host()), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT([&] { difference.values<float>(); }, fails_with(ErrorKind::kInvalidArgument, "to_host"));
}

TEST_F(ApiDevice, FillsBuffersOnEitherSide) {
  std::array results = {engine_.to_device(floats({2, 2}, {})), floats({2, 2}, {})};
  engine_.run({a_, b_}, results);
  EXPECT_THAT(values_of(results[0].to_host()), ElementsAre(6, 9, 12, 15));
  EXPECT_THAT(values_of(results[1]), ElementsAre(4, 5, 6, 7));
  results[0] = a_;
  EXPECT_THAT([&] { engine_.run({a_, b_}, results); }, fails_with(ErrorKind::kInvalidArgument, "overlaps"));
}

TEST_F(ApiDevice, WrapsAnAddressThatIsAlignedOnlyForItsElements) {
  const Tensor middle = engine_.wrap_device(DType::kFloat32, {1, 2}, static_cast<const float*>(a_.data()) + 1);
  EXPECT_THAT(values_of(engine_.run({middle, floats({1, 2}, {1, 2})})[0].to_host()), ElementsAre(8, 11));
}

TEST_F(ApiDevice, RefusesAddressesThatAreNotItsOwn) {
  EXPECT_THROW(engine_.wrap_device(DType::kFloat32, {2, 2}, b_.data()), Error);
  EXPECT_THROW(engine_.wrap_device(DType::kFloat32, {1 << 24, 2}, a_.data()), Error);
  EXPECT_THAT([&] { engine_.wrap_device(DType::kFloat32, {1}, nullptr); },
              fails_with(ErrorKind::kInvalidArgument, "NULL"));
}

TEST_F(ApiDevice, AnEngineOnTheHostRefusesDeviceTensors) {
  const Engine host = Engine::load(kModel);
  EXPECT_EQ(host.device(), "");
  EXPECT_THAT([&] { host.run({a_, b_}); }, fails_with(ErrorKind::kBadInput, "lies on opencl"));
  EXPECT_THAT([&] { host.to_device(b_); }, fails_with(ErrorKind::kInvalidArgument, "has no device"));
  EXPECT_THAT([&] { host.set_stream(nullptr); }, fails_with(ErrorKind::kInvalidArgument, "has no device"));
}

TEST(ApiDeviceTensor, OutlivesItsEngineAndServesAnother) {
  const Tensor x = Engine::load(kModel, {.backend = "opencl"}).to_device(floats({1, 2}, {1, 2}));
  EXPECT_THAT(values_of(Engine::load(kModel, {.backend = "opencl"}).run({x, x})[0].to_host()), ElementsAre(2, 4));
}

}  // namespace
}  // namespace stretto::test
