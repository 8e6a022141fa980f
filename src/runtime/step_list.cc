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
  entries_.push_back({std::move(step), std::move(buffers)});
}

void StepList::copy(int64_t from, int64_t to) {
  const Buffer& source = buffers_[from];
  if (source.bytes == 0) return;
  Entry entry{make_copy(source.on_device, buffers_[to].on_device, source.bytes), {from, to}};
  // An upload of what no step writes goes first, so that it does not cut the device's steps into two recordings.
  const bool early = !source.on_device && buffers_[to].on_device && !source.is_written;
  buffers_[to].is_written = true;
  entries_.insert(early ? entries_.begin() + static_cast<int64_t>(early_uploads_++) : entries_.end(), std::move(entry));
}

void StepList::finish(Plan& plan) && {
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    for (const int64_t buffer : entry.buffers) {
      if (buffer != kNone) ++buffers_[buffer].uses_left;
    }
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
  for (auto& [step, buffers] : entries_) {
    for (const int64_t buffer : buffers) {
      step.operands.push_back(buffer != kNone ? address_of(buffers_[buffer]) : Address{});
    }
    Buffer scratch{step.call.scratch_bytes, step.worker != Plan::Worker::kHost};
    step.scratch = address_of(scratch);
    release(scratch);
    for (const int64_t buffer : buffers) {
      if (buffer != kNone && --buffers_[buffer].uses_left == 0) release(buffers_[buffer]);
    }
    plan.steps.push_back(std::move(step));
  }
  plan.arena_bytes = host.size();
  plan.device_arena_bytes = device.size();
}

}  // namespace stretto
