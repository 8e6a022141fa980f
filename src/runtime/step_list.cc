#include "runtime/step_list.h"

#include <algorithm>

namespace stretto {
namespace {

using Address = Plan::Address;

// What NVIDIA's libraries ask of a workspace.
constexpr int64_t kDeviceArenaAlignment = 256;

Plan::Step make_copy(bool from_device, bool to_device, int64_t bytes) {
  if (!from_device && !to_device) {
    const auto copy = [bytes](const Frame& f) { std::copy_n(f.input<std::byte>(0), bytes, f.output<std::byte>()); };
    return {{"copy", copy}, nullptr};
  }
  const auto how = !from_device ? &Stream::upload : !to_device ? &Stream::download : &Stream::copy;
  const auto queue = [how, bytes](const Frame& f) { (f.stream->*how)(f.outputs[0], f.inputs[0], bytes); };
  return {{"copy", queue}, nullptr, from_device == to_device ? Plan::Worker::kDevice : Plan::Worker::kTransfer};
}

}  // namespace

int64_t StepList::add_buffer(int64_t bytes, bool on_device, std::optional<Address> address) {
  buffers_.push_back({bytes, on_device, address});
  return std::ssize(buffers_) - 1;
}

bool StepList::place(int64_t buffer, Address address) {
  if (buffers_[buffer].address) return false;
  buffers_[buffer].address = address;
  return true;
}

void StepList::add(Plan::Step step, Ints buffers) {
  for (const int64_t output : IntSpan(buffers).subspan(step.input_count)) buffers_[output].is_written = true;
  count_uses(entries_.emplace_back(Entry{std::move(step), std::move(buffers)}));
}

void StepList::copy(int64_t from, int64_t to) {
  const Buffer& source = buffers_[from];
  if (source.bytes == 0) return;
  Entry entry{make_copy(source.on_device, buffers_[to].on_device, source.bytes), {from, to}};
  // An upload of what no step writes goes first, so that it does not cut the device's steps into two recordings.
  const bool early = !source.on_device && buffers_[to].on_device && !source.is_written;
  buffers_[to].is_written = true;
  count_uses(entry);
  entries_.insert(early ? entries_.begin() + static_cast<int64_t>(early_uploads_++) : entries_.end(), std::move(entry));
}

void StepList::count_uses(const Entry& entry) {
  for (const int64_t buffer : entry.buffers) {
    if (buffer != kNone) ++buffers_[buffer].uses;
  }
}

bool StepList::can_pass_lines(const Entry& producer, const Entry& consumer) const {
  const Linewise* from = producer.step.call.lines.get();
  const Linewise* to = consumer.step.call.lines.get();
  if (from == nullptr || to == nullptr || producer.buffers.back() != consumer.buffers[0]) return false;
  const Buffer& between = buffers_[consumer.buffers[0]];
  // A reshape between the two may have cut the lines anew.
  return between.uses == 2 && !between.address && from->line_bytes == to->input_line_bytes;
}

void StepList::go_depth_first(int threads) {
  std::vector<const Linewise*> layers;
  for (size_t end = 1; end <= entries_.size(); ++end) {
    layers.push_back(entries_[end - 1].step.call.lines.get());
    if (end < entries_.size() && can_pass_lines(entries_[end - 1], entries_[end])) continue;
    size_t first = end - layers.size();
    for (const size_t depth : depth_first_runs(layers, threads)) {
      entries_[first].step.depth = depth;
      for (const Entry& reader : std::span(entries_).subspan(first + 1, depth - 1)) {
        buffers_[reader.buffers[0]].bytes = checked_mul(window_bytes(*reader.step.call.lines), threads);
      }
      first += depth;
    }
    layers.clear();
  }
}

void StepList::finish(Plan& plan) && {
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    if (!entry.step.call.explain) continue;
    entry.step.fault = {Address::kDeviceArena, plan.checked_steps.size() * sizeof(Fault)};
    plan.checked_steps.push_back(i);
  }

  ArenaLayout host;
  ArenaLayout device(kDeviceArenaAlignment);
  device.take(std::ssize(plan.checked_steps) * int64_t{sizeof(Fault)});
  const auto address_of = [&](Buffer& buffer) {
    if (buffer.address) return *buffer.address;
    buffer.block = (buffer.on_device ? device : host).take(buffer.bytes);
    const int64_t base = buffer.on_device ? Address::kDeviceArena : Address::kArena;
    return buffer.address.emplace(Address{base, static_cast<uintptr_t>(buffer.block.offset)});
  };
  const auto release = [&](const Buffer& buffer) { (buffer.on_device ? device : host).give_back(buffer.block); };

  plan.steps.reserve(entries_.size());
  std::vector<Buffer> finished;  // Steps that run depth first all hold their memory to the end.
  size_t together_until = 0;
  for (auto& [step, buffers] : entries_) {
    together_until = std::max(together_until, plan.steps.size() + step.depth);
    for (const int64_t buffer : buffers) {
      step.operands.push_back(buffer != kNone ? address_of(buffers_[buffer]) : Address{});
    }
    step.scratch =
        address_of(finished.emplace_back(Buffer{step.call.scratch_bytes, step.worker != Plan::Worker::kHost}));
    for (const int64_t buffer : buffers) {
      if (buffer != kNone && --buffers_[buffer].uses == 0) finished.push_back(buffers_[buffer]);
    }
    plan.steps.push_back(std::move(step));
    if (plan.steps.size() < together_until) continue;
    std::ranges::for_each(finished, release);
    finished.clear();
  }
  plan.arena_bytes = host.size();
  plan.device_arena_bytes = device.size();
}

}  // namespace stretto
