// What each tensor holds at one point of a program. It turns PyTorch's writes and views into a graph without either.
#pragma once

#include <unordered_map>
#include <vector>

#include "formats/torch/aten/tensor_ref.h"
#include "ir/builder.h"

namespace stretto::torch {

/// A write replaces the value of the whole storage, and each view is taken anew when it is next read.
///
/// A branch or a loop's body gets a Memory of its own, which sees the outer tensors and keeps its writes to itself.
/// To merge, pass `load` of each of `written()` out of the subgraph, and `store` the result in the outer Memory.
class Memory {
 public:
  explicit Memory(Builder& b) : builder_(b) {}
  /// `capture` brings a value of the outer graph into that of `b`. It is empty where they are one graph.
  Memory(Memory& outer, Builder& b, std::function<Value*(Value*)> capture);
  Memory(const Memory&) = delete;
  Memory(Memory&&) = delete;
  Memory& operator=(const Memory&) = delete;
  Memory& operator=(Memory&&) = delete;
  ~Memory() = default;

  Builder& builder() const { return builder_; }

  /// A tensor with a storage of its own, whose axes lie in memory in that order. It is contiguous by default.
  TensorRef create(Value* value, Ints order = {});
  /// A tensor that shares the storage of `base`.
  TensorRef view(const TensorRef& base, Lens lens, Layout layout);
  /// All of a storage.
  TensorRef whole(const StorageRef& storage) const;

  Value* read(const TensorRef& tensor);
  /// The value has the tensor's shape, and is cast to its type.
  void write(const TensorRef& tensor, Value* value);
  /// Makes every copy of `tensor` stand for `other`, as `unsqueeze_` and `out=` do.
  void redirect(const TensorRef& tensor, const TensorRef& other) const;

  Value* load(const StorageRef& storage);
  /// The value has the storage's type, though its sizes may be spelled otherwise.
  void store(const StorageRef& storage, Value* value);
  /// The storages from outside that were stored to here, in the order of their first store.
  const std::vector<StorageRef>& written() const { return written_; }

 private:
  struct Contents {
    Value* value = nullptr;
    bool is_inherited = false;  ///< It came from outside, and was not yet stored to.
  };
  struct Reading {
    Value* source = nullptr;  ///< The storage's value when the view was read.
    Value* value = nullptr;
  };

  Value* read(const std::shared_ptr<const View>& view, Value* source);

  Builder& builder_;
  Memory* outer_ = nullptr;
  std::function<Value*(Value*)> capture_;
  int level_ = 0;
  std::unordered_map<StorageRef, Contents> contents_;
  std::unordered_map<std::shared_ptr<const View>, Reading> readings_;
  std::vector<StorageRef> written_;
};

}  // namespace stretto::torch
