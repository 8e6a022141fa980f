// Streams: copies through pinned memory, the caller's stream, graphs, and a process shared with another user of CUDA.
#include <thread>

#include "backends/random.h"
#include "cuda/fixture.h"

namespace stretto::test {
namespace {

/// Plays PyTorch: has a device's context current on this thread, and a stream in it.
class OtherUser {
 public:
  explicit OtherUser(int device) : device_(device) {
    cuDevicePrimaryCtxRetain(&context_, device);
    cuCtxPushCurrent(context_);
    cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
  }
  ~OtherUser() {
    cuStreamDestroy(stream_);
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
    EXPECT_EQ(popped, context_);
    cuDevicePrimaryCtxRelease(device_);
  }
  OtherUser(const OtherUser&) = delete;
  OtherUser& operator=(const OtherUser&) = delete;

  CUstream stream() const { return stream_; }

  /// Says whether the capture survives `meanwhile`.
  bool capture(const std::function<void()>& meanwhile) const {
    cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    meanwhile();
    CUgraph graph = nullptr;
    return cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS && cuGraphDestroy(graph) == CUDA_SUCCESS;
  }

 private:
  int device_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

/// What a run uses: a stream, a kernel and two buffers.
struct Rig {
  std::shared_ptr<gpu::Driver> driver = cuda_module().open(0);
  std::shared_ptr<gpu::Function> function = driver->load(sample_binary());
  std::shared_ptr<std::byte> from = driver->allocate(sizeof(int));
  std::shared_ptr<std::byte> to = driver->allocate(sizeof(int));
  std::unique_ptr<Stream> stream = driver->make_stream();

  void work() const {
    launch_sample(*function, *stream, from.get());
    stream->copy(to.get(), from.get(), sizeof(int));
  }

  /// Takes a value through the device, by the recording if there is one.
  int carry(int value, Recording* recording) const {
    int result = 0;
    stream->upload(from.get(), &value, sizeof value);
    recording != nullptr ? recording->replay() : work();
    stream->download(&result, to.get(), sizeof result);
    stream->synchronize();
    return result;
  }

  std::unique_ptr<Recording> record() const {
    return stream->record([&] { work(); });
  }
};

using CudaStreams = CudaTest;

TEST_F(CudaStreams, CopiesOfAnySizeGoThroughBoundedPinnedMemory) {
  const auto driver = cuda_module().open(0);
  const auto stream = driver->make_stream();
  std::vector<std::vector<uint32_t>> sent, received;
  std::vector<std::shared_ptr<std::byte>> memory;
  const StreamScope scope(*stream);
  uint32_t next = 0;
  for (const int64_t count : {1, 3, 1 << 18, 17, (7 << 20) + 5, 2}) {
    for (uint32_t& word : sent.emplace_back(count)) word = ++next;
    stream->upload(memory.emplace_back(driver->allocate(count * 4)).get(), sent.back().data(), count * 4);
    stream->download(received.emplace_back(count).data(), memory.back().get(), count * 4);
  }
  stream->synchronize();
  EXPECT_TRUE(received == sent);
  EXPECT_LE(stand_in::peak_pinned_bytes(), 24 << 20);
}

TEST_F(CudaStreams, PinnedMemoryIsReusedAcrossStreams) {
  const auto driver = cuda_module().open(0);
  const Tensor x = Random(0).floats({5, 7});
  for (int round = 0; round < 3; ++round) EXPECT_EQ(to_host(to_device(x, *driver), *driver), x);
  EXPECT_EQ(stand_in::count_calls("cuMemHostAlloc"), 1);
}

TEST_F(CudaStreams, EndingWaitsForWorkAndForgetsDownloads) {
  const Rig rig;
  int abandoned = 7;
  {
    const StreamScope scope(*rig.stream);
    rig.stream->download(&abandoned, rig.to.get(), sizeof abandoned);
  }
  EXPECT_EQ(work_done(), Strings{"download"});
  const StreamScope scope(*rig.stream);
  EXPECT_EQ(rig.carry(3, nullptr), 3);
  EXPECT_EQ(abandoned, 7);
}

TEST_F(CudaStreams, ARecordingRunsNothingUntilItIsReplayedAsOneLaunch) {
  const Rig rig;
  const StreamScope scope(*rig.stream);
  const auto recording = rig.record();
  ASSERT_NE(recording, nullptr);
  rig.stream->synchronize();
  EXPECT_EQ(work_done(), Strings{});
  EXPECT_EQ(rig.carry(5, recording.get()), 5);
  EXPECT_EQ(rig.carry(6, recording.get()), 6);
  EXPECT_EQ(work_done(), (Strings{"upload", "graph", "download", "upload", "graph", "download"}));
}

TEST_F(CudaStreams, AllWorkGoesToTheCallersStreamEvenTheDefaultOne) {
  const OtherUser other(0);
  const Rig rig;
  for (CUstream callers : {other.stream(), CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    const size_t before = stand_in::finished_work().size();
    const StreamScope scope(*rig.stream, callers);
    const auto recording = rig.record();
    ASSERT_NE(recording, nullptr);
    EXPECT_EQ(rig.carry(1, nullptr), 1);
    EXPECT_EQ(rig.carry(2, recording.get()), 2);
    const auto work = stand_in::finished_work();
    for (size_t i = before; i < work.size(); ++i) EXPECT_EQ(work[i].first, callers);
  }
}

TEST_F(CudaStreams, AnUnsuitableCallersStreamIsRefused) {
  const Rig rig;
  const OtherUser elsewhere(1);
  EXPECT_TRUE(
      fails_with("does not belong to the primary context of cuda:0", [&] { rig.stream->begin(elsewhere.stream()); }));
  const OtherUser here(0);
  EXPECT_TRUE(
      here.capture([&] { EXPECT_TRUE(fails_with("being captured", [&] { rig.stream->begin(here.stream()); })); }));
}

TEST_F(CudaStreams, TheThreadKeepsAnotherUsersContext) {
  const OtherUser other(1);
  {
    const Rig rig;
    const StreamScope scope(*rig.stream);
    EXPECT_EQ(rig.carry(4, rig.record().get()), 4);
  }
  EXPECT_EQ(stand_in::this_thread().contexts, std::vector{stand_in::context_of(1)});
}

TEST_F(CudaStreams, AConcurrentCaptureByAnotherUserIsNeitherFeltNorSpoiled) {
  const auto run = [] {
    const Rig rig;
    const StreamScope scope(*rig.stream);
    EXPECT_EQ(rig.carry(4, rig.record().get()), 4);
  };
  EXPECT_TRUE(OtherUser(0).capture([&] { std::thread(run).join(); }));
}

TEST_F(CudaStreams, TheStreamRecoversFromAFailedCapture) {
  const Rig rig;
  const StreamScope scope(*rig.stream);
  const auto spoiled = [&] {
    CUdeviceptr forbidden = 0;
    cuMemAlloc(&forbidden, 4);
  };
  EXPECT_EQ(rig.stream->record(spoiled), nullptr);
  EXPECT_EQ(rig.stream->record([&] { spoiled(), rig.work(); }), nullptr);
  EXPECT_EQ(stand_in::take_violations().size(), 2);
  EXPECT_THROW(rig.stream->record([&] { rig.work(), throw std::bad_alloc(); }), std::bad_alloc);

  rig.stream->synchronize();
  EXPECT_EQ(work_done(), Strings{});
  EXPECT_EQ(rig.carry(8, nullptr), 8);
  const auto recording = rig.record();
  ASSERT_NE(recording, nullptr);
  EXPECT_EQ(rig.carry(9, recording.get()), 9);
}

TEST_F(CudaStreams, AFailureAtEachCallIsAnErrorOrIsSurvived) {
  for (const CallersStream callers : {CallersStream{}, CallersStream{nullptr}}) {
    fail_each_call([&] {
      cuda_module().devices();
      const Rig rig;
      rig.driver->check_address(rig.from.get(), sizeof(int));
      const StreamScope scope(*rig.stream, callers);
      EXPECT_EQ(rig.carry(1, nullptr), 1);
      const auto recording = rig.record();
      EXPECT_EQ(rig.carry(2, recording.get()), 2);
    });
  }
}

}  // namespace
}  // namespace stretto::test
