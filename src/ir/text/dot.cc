#include "ir/text/dot.h"

#include <fmt/core.h>

#include <unordered_map>

#include "base/text.h"

namespace stretto {
namespace {

using Lines = std::vector<std::string>;

// Graphviz refuses a string of more than 16,384 bytes, which these keep any label below.
constexpr size_t kMaxLineBytes = 160;
constexpr size_t kMaxLines = 12;

std::string abridged(const std::string& line) {
  if (line.size() <= kMaxLineBytes) return line;
  size_t end = kMaxLineBytes;
  while (end > 0 && (static_cast<unsigned char>(line[end]) & 0xc0) == 0x80) --end;  // Within a character of UTF-8.
  return line.substr(0, end) + "...";
}

/// Within quotes, Graphviz still gives a meaning to backslashes and to HTML's entities.
std::string label(Lines lines) {
  if (lines.size() > kMaxLines) {
    lines.resize(kMaxLines);
    lines.back() = "...";
  }
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += "\\n";
    for (const char c : abridged(line)) {
      const bool is_control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
      text += c == '&' ? "&amp;" : (is_control ? "\\" : "") + escape({&c, 1});
    }
  }
  return "label=\"" + text + '"';
}

std::string show(const Type& type) { return std::string(short_name(type.dtype)) + to_string(type.shape); }

bool is_listed(const Value* value) { return value->constant() != nullptr && !value->is_output(); }

class Drawing {
 public:
  std::string of(const Graph& graph) && {
    draw(graph);
    return "digraph {\nnode [shape=box, fontname=Helvetica]\nedge [fontname=Helvetica, fontsize=10]\n" + shapes_ +
           arrows_ + "}\n";
  }

 private:
  /// Returns the first shape, or the one that will be drawn next if the graph is empty.
  int64_t draw(const Graph& graph) {
    const int64_t first = count_;
    for (const Value* input : graph.inputs()) sources_[input] = add_shape({"input", input->name()}, "ellipse");
    for (const Node& node : graph.nodes()) {
      if (node.outputs().empty() || !is_listed(node.output())) draw(node);
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      add_arrow(graph.outputs()[i], add_shape({"output", graph.output_names()[i]}, "ellipse"));
    }
    return first;
  }

  void draw(const Node& node) {
    Lines lines{name(node.op())};
    if (!node.origin().name.empty()) lines.push_back(node.origin().name);
    for (const Value* input : node.inputs()) {
      if (input != nullptr && is_listed(input)) lines.push_back(show(input->type()));
    }
    const int64_t box = add_shape(std::move(lines), "box");
    for (const Value* output : node.outputs()) sources_[output] = box;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && !is_listed(input)) add_arrow(input, box);
    }
    const std::vector<Graph*> inner = subgraphs(node.op());
    for (size_t i = 0; i < inner.size(); ++i)
      frame(*inner[i], inner.size() == 1 ? "body" : i == 0 ? "then" : "else", box);
  }

  void frame(const Graph& graph, std::string_view title, int64_t owner) {
    shapes_ += fmt::format("subgraph cluster_{0}_{1} {{\nlabel={1}\n", owner, title);
    const int64_t first = draw(graph);
    shapes_ += "}\n";
    if (first < count_) arrows_ += fmt::format("n{} -> n{} [style=dashed]\n", owner, first);
  }

  int64_t add_shape(Lines lines, std::string_view shape) {
    shapes_ += fmt::format("n{} [shape={}, {}]\n", count_, shape, label(std::move(lines)));
    return count_++;
  }

  void add_arrow(const Value* value, int64_t to) {
    arrows_ += fmt::format("n{} -> n{} [{}]\n", sources_.at(value), to, label({show(value->type())}));
  }

  std::string shapes_;
  std::string arrows_;  ///< Kept outside the frames, which would otherwise take in both ends.
  std::unordered_map<const Value*, int64_t> sources_;
  int64_t count_ = 0;
};

}  // namespace

std::string to_dot(const Graph& graph) { return Drawing().of(graph); }

}  // namespace stretto
