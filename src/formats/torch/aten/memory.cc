#include "formats/torch/aten/memory.h"

#include "base/error.h"
#include "formats/torch/aten/layouts.h"

namespace stretto::torch {
namespace {

// Views of views are read, and freed, by recursion.
constexpr int kMaxViewDepth = 1000;
// Far above PyTorch's own 64. Every node holds its shape, and some operators take a node or a call for each axis.
constexpr int64_t kMaxRank = 256;

void check_rank(const Value* value) {
  if (value->rank() > kMaxRank) throw over_limit("a tensor has more than {} axes", kMaxRank);
}

/// Serves any view: reading it from the elements' own positions shows where each came from.
Value* write_by_position(Memory& memory, const Lens& lens, Value* whole, Value* part) {
  Builder& b = memory.builder();
  const Dim count = product(whole->shape());
  const Dim changed = product(part->shape());
  Value* positions = b.reshape(lens.read(memory, b.reshape(b.iota(count), whole->shape())), {changed});
  Value* flat = b.apply(op::ScatterElements{}, {b.reshape(whole, {count}), positions, b.reshape(part, {changed})});
  return b.reshape(flat, whole->shape());
}

}  // namespace

Memory::Memory(Memory& outer, Builder& b, std::function<Value*(Value*)> capture)
    : builder_(b), outer_(&outer), capture_(std::move(capture)), level_(outer.level_ + 1) {}

TensorRef Memory::create(Value* value, Ints order) {
  check_rank(value);
  if (order.empty()) order = iota(0, value->rank());
  const auto storage = std::make_shared<const Storage>(Storage{value->type(), std::move(order)});
  contents_[storage].value = value;
  return whole(storage);
}

TensorRef Memory::whole(const StorageRef& storage) const {
  View all{nullptr, {}, storage->type, dense_layout(storage->type.shape, storage->order)};
  return TensorRef({storage, std::make_shared<const View>(std::move(all)), level_});
}

TensorRef Memory::view(const TensorRef& base, Lens lens, Layout layout) {
  const std::shared_ptr<const View>& parent = base.target_->view;
  if (parent->depth >= kMaxViewDepth) throw over_limit("views of views are more than {} deep", kMaxViewDepth);
  Value* value = lens.read(*this, read(base));
  check_rank(value);
  const auto step =
      std::make_shared<const View>(View{parent, std::move(lens), value->type(), std::move(layout), parent->depth + 1});
  readings_[step] = {load(base.storage()), value};
  return TensorRef({base.storage(), step, level_});
}

Value* Memory::read(const TensorRef& tensor) { return read(tensor.target_->view, load(tensor.storage())); }

Value* Memory::read(const std::shared_ptr<const View>& view, Value* source) {
  if (!view->parent) return source;
  if (const Reading last = readings_[view]; last.source == source) return last.value;
  Value* value = view->lens.read(*this, read(view->parent, source));
  readings_[view] = {source, value};
  return value;
}

void Memory::write(const TensorRef& tensor, Value* value) {
  Value* source = load(tensor.storage());
  if (provably_different(value->shape(), tensor.shape())) {
    throw invalid("cannot write a result of shape {} to a tensor of shape {}", to_string(value->shape()),
                  to_string(tensor.shape()));
  }
  value = builder_.cast(value, tensor.dtype());
  std::vector<std::pair<std::shared_ptr<const View>, Value*>> steps;
  for (auto view = tensor.target_->view; view->parent; view = view->parent) {
    steps.emplace_back(view, value);
    Value* around = read(view->parent, source);
    value =
        view->lens.write ? view->lens.write(*this, around, value) : write_by_position(*this, view->lens, around, value);
  }
  store(tensor.storage(), value);
  // The views on the way are known, and need not be cut out again.
  for (const auto& [view, known] : steps) readings_[view] = {load(tensor.storage()), known};
}

void Memory::redirect(const TensorRef& tensor, const TensorRef& other) const {
  if (tensor.target_->level != level_) {
    throw unsupported("a branch or loop that depends on the inputs cannot change a tensor's shape in place");
  }
  tensor.target_->storage = other.storage();
  tensor.target_->view = other.target_->view;
}

Value* Memory::load(const StorageRef& storage) {
  if (const auto found = contents_.find(storage); found != contents_.end()) return found->second.value;
  if (outer_ == nullptr) throw unsupported("a tensor is used outside the branch or loop that made it");
  Value* outside = outer_->load(storage);
  return (contents_[storage] = {capture_ ? capture_(outside) : outside, true}).value;
}

void Memory::store(const StorageRef& storage, Value* value) {
  const auto [found, is_new] = contents_.try_emplace(storage);
  if (is_new || found->second.is_inherited) written_.push_back(storage);
  found->second = {value, false};
}

}  // namespace stretto::torch
