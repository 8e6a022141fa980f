// A device in the host's own memory. Like a real one it does nothing until it is waited for, and it notes what is
// asked.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "backends/registry.h"

namespace stretto::test {

class MockDevice final : public Device {
 public:
  using Work = std::vector<std::function<void()>>;

  class Queue final : public Stream {
   public:
    explicit Queue(MockDevice& device) : device_(device) {}

    void launch(const std::string& what, std::function<void()> work) {
      if (!recording_) device_.note(what);
      queued_.push_back(std::move(work));
    }

    void begin(CallersStream /*callers*/) override {}
    void end() noexcept override { queued_.clear(); }
    void upload(void* to, const void* from, int64_t bytes) override { move("upload", to, from, bytes); }
    void download(void* to, const void* from, int64_t bytes) override { move("download", to, from, bytes); }
    void copy(void* to, const void* from, int64_t bytes) override { move("copy", to, from, bytes); }
    void synchronize() override {
      for (const auto& work : std::exchange(queued_, {})) work();
    }

    std::unique_ptr<Recording> record(const std::function<void()>& work) override {
      Work earlier = std::exchange(queued_, {});
      recording_ = true;
      work();
      recording_ = false;
      return std::make_unique<Replay>(*this, std::exchange(queued_, std::move(earlier)));
    }

   private:
    struct Replay final : Recording {
      Replay(Queue& on, Work recorded) : queue(on), work(std::move(recorded)) {}
      void replay() override {
        queue.launch("replay", [this] { std::ranges::for_each(work, [](const auto& step) { step(); }); });
      }

      Queue& queue;
      Work work;
    };

    void move(const std::string& what, void* to, const void* from, int64_t bytes) {
      launch(what, [=] { std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to)); });
    }

    MockDevice& device_;
    Work queued_;
    bool recording_ = false;
  };

  std::string name() const override { return "mock:0"; }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return stretto::allocate(bytes); }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<Queue>(*this); }
  void check_address(const void* /*address*/, int64_t /*bytes*/) const override {}

  void note(const std::string& what) { log_ += (log_.empty() ? "" : " ") + what; }
  /// What has been queued since this was last called.
  std::string take_log() { return std::exchange(log_, {}); }

 private:
  std::string log_;
};

/// Queues the reference's kernels on a mock device, for every operator but sin.
class MockBackend final : public Backend {
 public:
  explicit MockBackend(std::shared_ptr<MockDevice> device) : device_(std::move(device)) {}

  std::string_view name() const override { return "mock"; }
  std::shared_ptr<Device> device() const override { return device_; }

  std::optional<Kernel> lower(const Node& node) override {
    const std::string what = stretto::name(node.op());
    if (what == "sin") return std::nullopt;
    return Kernel{[what, plan = reference_->lower(node).value().plan](const Site& site) -> Call {
      return {"mock", [what, run = plan(site).run](const Frame& frame) {
                const std::vector inputs(frame.inputs.begin(), frame.inputs.end());
                const std::vector outputs(frame.outputs.begin(), frame.outputs.end());
                static_cast<MockDevice::Queue*>(frame.stream)->launch(what, [=] {
                  Team team(1);
                  run({inputs, outputs, nullptr, team});
                });
              }};
    }};
  }

 private:
  std::shared_ptr<MockDevice> device_;
  std::shared_ptr<Backend> reference_ = make_backends({"reference"})[0];
};

}  // namespace stretto::test
