#include "formats/onnx/schedule.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"

namespace stretto::onnx {
namespace {

/// The node's inputs, and what its subgraphs take from outside.
Names dependencies(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    std::set<std::string> outer = schedule(*attribute.graph);
    for (const ValueInfoProto& input : attribute.graph->inputs) outer.erase(input.name);
    names.insert(names.end(), outer.begin(), outer.end());
  }
  return names;
}

std::unordered_map<std::string, size_t> find_producers(const GraphProto& graph) {
  std::unordered_map<std::string, size_t> producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) {
        throw invalid("two nodes make the value {}", quote(name));
      }
    }
  }
  for (const ValueInfoProto& input : graph.inputs) producers.erase(input.name);
  return producers;
}

}  // namespace

std::set<std::string> schedule(GraphProto& graph) {
  const std::unordered_map<std::string, size_t> producers = find_producers(graph);
  std::set<std::string> free;
  std::set<size_t> needed;
  std::vector<std::vector<size_t>> users(graph.nodes.size());
  std::vector<size_t> waiting_for(graph.nodes.size());
  std::vector<size_t> pending;
  const auto need = [&](const std::string& name, std::optional<size_t> user) {
    const auto producer = producers.find(name);
    if (producer == producers.end()) {
      if (!name.empty() && !graph.initializers.contains(name)) free.insert(name);
      return;
    }
    if (needed.insert(producer->second).second) pending.push_back(producer->second);
    if (!user) return;
    users[producer->second].push_back(*user);
    ++waiting_for[*user];
  };
  for (const ValueInfoProto& output : graph.outputs) need(output.name, std::nullopt);
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    for (const std::string& name : dependencies(graph.nodes[index])) need(name, index);
  }

  std::set<size_t> ready = needed;
  std::erase_if(ready, [&](size_t index) { return waiting_for[index] > 0; });
  std::vector<NodeProto> sorted;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    needed.erase(index);
    sorted.push_back(std::move(graph.nodes[index]));
    for (const size_t user : users[index]) {
      if (--waiting_for[user] == 0) ready.insert(user);
    }
  }
  if (!needed.empty()) {
    throw invalid("the graph has a cycle at or before {}", quote_all(graph.nodes[*needed.begin()].outputs));
  }
  graph.nodes = std::move(sorted);
  return free;
}

}  // namespace stretto::onnx
