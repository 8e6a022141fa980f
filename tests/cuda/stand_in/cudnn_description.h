// What a cuDNN descriptor holds, and the evaluation of a graph of them.
#pragma once

#include <cudnn_graph.h>

#include <cstring>

#include "cuda/stand_in/machine.h"

namespace stand_in {

struct Description {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<Name, std::string> values;
  std::map<Name, std::vector<std::shared_ptr<const Description>>> parts;

  template <typename T>
  std::vector<T> list(Name name) const {
    require(values.contains(name), "attribute " + std::to_string(name) + " has not been set");
    const std::string& bytes = values.at(name);
    std::vector<T> result(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(result.data()), bytes.data(), result.size() * sizeof(T));
    return result;
  }

  template <typename T>
  T value(Name name) const {
    return list<T>(name).at(0);
  }

  bool flag(Name name) const { return values.contains(name) && value<char>(name) != 0; }

  const Description& part(Name name) const {
    require(parts.contains(name), "attribute " + std::to_string(name) + " has not been set");
    return *parts.at(name).at(0);
  }
};

/// Reads by-value tensors now, and everything else when the result is called.
std::function<void()> bind_graph(const Description& operation_graph, const std::map<int64_t, const void*>& addresses);

/// Whether the inputs of its first operation are float32.
bool is_float32(const Description& operation_graph);

}  // namespace stand_in
