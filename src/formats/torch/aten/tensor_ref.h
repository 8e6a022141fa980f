// PyTorch's tensors, which are windows onto storage that they may share. What a storage holds is kept by a Memory.
#pragma once

#include <functional>
#include <memory>

#include "ir/type.h"

namespace stretto {
class Value;
}  // namespace stretto

namespace stretto::torch {

class Memory;

/// Elements that can be overwritten. Its type never changes.
struct Storage {
  Type type;
  Ints order;  ///< The axes as PyTorch would lay them out in memory, the outermost first.
};
using StorageRef = std::shared_ptr<const Storage>;

/// How a view follows from the tensor that it was taken of. The functions may hold no values of a graph.
struct Lens {
  std::function<Value*(Memory& memory, Value* whole)> read;
  /// The whole, with the view's elements replaced. Where it is empty, they are found by reading their positions.
  std::function<Value*(Memory& memory, Value* whole, Value* part)> write;
};

/// Where a view's elements lie in its storage, which decides whether PyTorch's `reshape` and `contiguous` copy.
struct Layout {
  Shape strides;
  Dim offset;
};

/// One step from a storage towards a view.
struct View {
  std::shared_ptr<const View> parent;  ///< Null for the storage as a whole.
  Lens lens;
  Type type;
  Layout layout;
  int depth = 0;
};

/// Copies of a handle are one Python object, so `==` is Python's `is`. Only a Memory makes them.
class TensorRef {
 public:
  const Type& type() const { return target_->view->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  const Dim& size(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }
  const Layout& layout() const { return target_->view->layout; }
  const StorageRef& storage() const { return target_->storage; }

  bool operator==(const TensorRef&) const = default;

 private:
  friend class Memory;

  struct Target {
    StorageRef storage;
    std::shared_ptr<const View> view;
    int level;  ///< How many branches and loops lay around it when it was made.
  };

  explicit TensorRef(Target target) : target_(std::make_shared<Target>(std::move(target))) {}

  std::shared_ptr<Target> target_;
};

}  // namespace stretto::torch
