// The steps of a plan in the making, over numbered buffers that get their addresses once all steps are known.
#pragma once

#include <optional>
#include <vector>

#include "runtime/arena_layout.h"
#include "runtime/plan.h"

namespace stretto {

class StepList {
 public:
  static constexpr int64_t kNone = -1;

  /// Returns its number. One that is never given an address lies in its side's arena.
  int64_t add_buffer(int64_t bytes, bool on_device, std::optional<Plan::Address> address = {});
  /// Gives the buffer this address, unless it has one already.
  bool place(int64_t buffer, Plan::Address address);

  /// `buffers` are the inputs and then the outputs, with kNone for an absent one.
  void add(Plan::Step step, Ints buffers);
  /// Within either side, or between them.
  void copy(int64_t from, int64_t to);

  /// Once all steps and addresses are known, joins those that gain by it.
  void go_depth_first(int threads);
  /// Lays out the arenas, and gives the plan its steps.
  void finish(Plan& plan) &&;

 private:
  struct Buffer {
    int64_t bytes;
    bool on_device;
    std::optional<Plan::Address> address;
    bool is_written = false;
    ArenaLayout::Block block;
    int64_t uses = 0;
  };
  struct Entry {
    Plan::Step step;
    Ints buffers;
  };

  void count_uses(const Entry& entry);
  bool can_pass_lines(const Entry& producer, const Entry& consumer) const;

  std::vector<Buffer> buffers_;
  std::vector<Entry> entries_;
  size_t early_uploads_ = 0;
};

}  // namespace stretto
