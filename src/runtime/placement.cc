#include "runtime/placement.h"

#include <limits>
#include <unordered_map>

#include "ir/composites/detection.h"

namespace stretto {
namespace {

bool is_heavy(const Node& node) {
  return node.is_any<op::MatMul, op::Conv, op::ConvTranspose, op::Attention, op::Recurrent, op::Pool, op::Resize,
                     op::LayerNorm, op::GroupNorm, op::FindCandidates, op::Quantized>();
}

/// A minimum cut by augmenting paths, from the host's vertices to the device's.
class Network {
 public:
  enum class Side { kOpen, kHost, kDevice };

  size_t add_vertex(Side side = Side::kOpen) {
    vertices_.push_back({side});
    return vertices_.size() - 1;
  }

  /// Costs 1 unless all of `ends` are on one side.
  void add_net(const std::vector<size_t>& ends) {
    constexpr int64_t kUnbounded = std::numeric_limits<int32_t>::max();
    const size_t in = add_vertex();
    const size_t out = add_vertex();
    add_edge(in, out, 1);
    for (const size_t end : ends) {
      add_edge(end, in, kUnbounded);
      add_edge(out, end, kUnbounded);
    }
  }

  /// Adds `source` to the host's side, with whatever must follow it there.
  void pull_to_host(size_t source) {
    while (augment(source)) {
    }
  }

  bool is_on_host(size_t vertex) const { return vertices_[vertex].side == Side::kHost; }

 private:
  struct Vertex {
    Side side;
    std::vector<size_t> edges;
    int64_t search = 0;  ///< The latest that has reached it.
    size_t reached_by = 0;
  };
  struct Edge {
    size_t to;
    int64_t room;
  };

  /// An edge's reverse is its neighbour in the list.
  void add_edge(size_t from, size_t to, int64_t room) {
    vertices_[from].edges.push_back(edges_.size());
    edges_.push_back({to, room});
    vertices_[to].edges.push_back(edges_.size());
    edges_.push_back({from, 0});
  }

  bool augment(size_t source) {
    std::vector<size_t> reached{source};
    vertices_[source].search = ++search_;
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const size_t edge : vertices_[reached[i]].edges) {
        Vertex& next = vertices_[edges_[edge].to];
        if (edges_[edge].room == 0 || next.search == search_ || next.side == Side::kHost) continue;
        next.search = search_;
        next.reached_by = edge;
        reached.push_back(edges_[edge].to);
        if (next.side != Side::kDevice) continue;
        for (size_t at = reached.back(); at != source; at = edges_[vertices_[at].reached_by ^ 1].to) {
          --edges_[vertices_[at].reached_by].room;
          ++edges_[vertices_[at].reached_by ^ 1].room;
        }
        return true;
      }
    }
    // No later path can lead out of these either.
    for (const size_t vertex : reached) vertices_[vertex].side = Side::kHost;
    return false;
  }

  std::vector<Vertex> vertices_;
  std::vector<Edge> edges_;
  int64_t search_ = 0;
};

/// Null unless the node suppresses among all the boxes of its images.
const op::ScoreFilter* filter_of(const Node& node) {
  if (node.input(2) != nullptr) return nullptr;
  if (const auto* nms = node.as<op::MulticlassNms>()) return &nms->filter;
  const auto* fused = node.as<op::DetectionOutput>();
  return fused != nullptr ? &fused->filter : nullptr;
}

}  // namespace

std::unordered_set<const Node*> better_on_host(const Graph& graph, const std::function<bool(const Node&)>& needs_host) {
  Network network;
  std::unordered_map<const Node*, size_t> vertices;
  std::vector<size_t> sources;
  for (const Node& node : graph.nodes()) {
    // What follows from sizes crosses once for each plan, and control flow takes its operands from either side.
    const bool data_free = !node.outputs().empty() && node.output()->dependence() != Dependence::kData;
    if (data_free || node.is_any<op::If, op::Loop>()) continue;
    const bool host = is_dynamic(node.op()) || needs_host(node);
    vertices[&node] = network.add_vertex(!host && is_heavy(node) ? Network::Side::kDevice : Network::Side::kOpen);
    if (host) sources.push_back(vertices[&node]);
  }
  if (sources.empty()) return {};

  for (const Node& node : graph.nodes()) {
    if (!vertices.contains(&node)) continue;
    for (const Value* value : node.outputs()) {
      std::vector<size_t> ends{vertices.at(&node)};
      for (const Node* user : value->users()) {
        if (vertices.contains(user)) ends.push_back(vertices.at(user));
      }
      network.add_net(ends);
    }
  }
  for (const size_t source : sources) network.pull_to_host(source);

  std::unordered_set<const Node*> moved;
  for (const auto& [node, vertex] : vertices) {
    if (network.is_on_host(vertex) && !is_dynamic(node->op()) && !needs_host(*node)) moved.insert(node);
  }
  return moved;
}

void send_only_candidates(Graph& graph) {
  int64_t count = 0;
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    Node& node = *next++;
    const op::ScoreFilter* filter = filter_of(node);
    if (filter == nullptr) continue;
    Builder b(graph, node);
    const Values outputs = detect_among_candidates(b, node, *filter, ".candidates" + std::to_string(count++));
    for (size_t i = 0; i < outputs.size(); ++i) graph.replace_uses(node.output(i), outputs[i]);
    graph.erase(node);
  }
}

}  // namespace stretto
