#include "api/insight/profile_page.h"

#include <algorithm>
#include <unordered_map>

#include "api/insight/flow.h"
#include "api/insight/layout.h"
#include "base/text.h"

namespace stretto {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>Stretto profile</title>
<style>
body { display: flex; flex-direction: column; height: 100vh; margin: 0; font: 13px system-ui, sans-serif; color: #1b1b1b; }
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 24px; padding: 10px 16px; border-bottom: 1px solid #ccc; }
h1 { margin: 0; font-size: 17px; }
main { display: flex; flex: 1; min-height: 0; }
#graph { flex: none; max-width: 45%; overflow: auto; border-right: 1px solid #ccc; }
#layers { flex: 1; overflow: auto; }
.scale { display: inline-block; width: 120px; height: 10px; background: linear-gradient(90deg, hsl(48 100% 96%), hsl(24 100% 78%), hsl(0 100% 60%)); }
[style*="--heat"] { --colour: hsl(calc(48 - 48 * var(--heat)) 100% calc(96% - 36% * var(--heat))); }
svg { display: block; font-size: 11px; text-anchor: middle; }
path { fill: none; stroke: #8a8a8a; }
rect { fill: var(--colour, #e9edf2); stroke: #777; }
text:first-of-type { font-weight: 600; }
table { width: 100%; border-collapse: collapse; }
th { position: sticky; top: 0; background: #f3f3f3; }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: 2px solid #1558d6; }
th[aria-sort=ascending] button::after { content: " \2191"; }
th[aria-sort=descending] button::after { content: " \2193"; }
th, td { padding: 4px 8px; border-bottom: 1px solid #e4e4e4; text-align: left; white-space: nowrap; }
td.text { min-width: 12em; white-space: normal; overflow-wrap: anywhere; }
th.number, td[data-value] { text-align: right; font-variant-numeric: tabular-nums; }
td.share { background: var(--colour); }
[data-layer] { cursor: pointer; }
g.chosen rect { stroke: #1558d6; stroke-width: 3; }
tr.chosen { background: #dce8fd; }
</style>
)";

constexpr std::string_view kTableHead = R"(<section id="layers"><table>
<thead><tr><th class="number" aria-sort="ascending"><button>#</button><th><button>Layer</button>
<th class="number"><button>ms</button><th class="number"><button>Share</button><th class="number"><button>GFLOP/s</button>
<th><button>Kernel</button><th><button>Operation</button><th><button>Result</button><th class="number"><button>Calls</button>
<tbody>
)";

constexpr std::string_view kScript = R"(<script>
const body = document.querySelector("tbody");
const headings = [...document.querySelectorAll("th")];
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const numeric = heading.classList.contains("number");
  const sorted = heading.getAttribute("aria-sort");
  const descending = sorted ? sorted === "ascending" : numeric && column > 0;
  const compare = (a, b) => numeric ? a.dataset.value - b.dataset.value
                                    : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  const rows = [...body.rows].sort((a, b) => (descending ? -1 : 1) * compare(a.cells[column], b.cells[column]));
  for (const row of rows) body.append(row);
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}));
document.addEventListener("click", event => {
  const clicked = event.target.closest("[data-layer]");
  if (!clicked) return;
  for (const element of document.querySelectorAll("[data-layer]")) {
    const chosen = element.classList.toggle("chosen", element.dataset.layer === clicked.dataset.layer);
    if (chosen && element !== clicked) element.scrollIntoView({block: "center", inline: "nearest"});
  }
});
document.querySelector("svg g")?.scrollIntoView({block: "nearest", inline: "center"});
</script>
</html>
)";

std::string as_text(std::string_view name) {
  std::string text;
  for (const char c : name) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      text += escape({&c, 1});
    } else if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      text += fmt::format("&#{};", int{c});
    } else {
      text += c;
    }
  }
  return text;
}

/// What fits in a box. Names that are paths differ at their ends.
std::string end_of(std::string_view name) {
  constexpr size_t kMaxBytes = 27;
  if (name.size() <= kMaxBytes) return std::string(name);
  name.remove_prefix(name.size() - kMaxBytes + 1);
  while (!name.empty() && (name.front() & 0xc0) == 0x80) name.remove_prefix(1);  // Within a character of UTF-8.
  return "…" + std::string(name);
}

std::string path(std::span<const Layout::Point> points) {
  std::string steps = fmt::format("M{:.0f} {:.0f}", points[0].x, points[0].y);
  for (size_t i = 1; i < points.size(); ++i) {
    const auto [from, to] = std::pair(points[i - 1], points[i]);
    steps += fmt::format("C{0:.0f} {1:.0f} {2:.0f} {1:.0f} {2:.0f} {3:.0f}", from.x, (from.y + to.y) / 2, to.x, to.y);
  }
  return fmt::format("<path d=\"{}\"/>\n", steps);
}

class Page {
 public:
  explicit Page(const Timings& timings) : timings_(timings) {
    for (const LayerTiming& layer : timings.layers) {
      positions_.emplace(layer.node, positions_.size());
      slowest_ = std::max(slowest_, layer.milliseconds);
    }
  }

  std::string write() const {
    return fmt::format("{}{}<main>\n{}{}</main>\n{}", kHead, header(), drawing(), table(), kScript);
  }

 private:
  struct Box {
    std::string name;
    std::string remark;
    std::string attributes;
  };

  std::string header() const {
    return fmt::format(
        "<header><h1>Stretto profile</h1><span>{}</span><span><b>{:.3f} ms</b> in {}, as the mean of {}</span>"
        "<span>{}</span><span>arena {}</span><span>0 <i class=\"scale\"></i> {:.3f} ms</span></header>\n",
        as_text(timings_.setting), timings_.milliseconds, plural(std::ssize(timings_.layers), "layer"),
        plural(timings_.runs, "run"), with_unit(timings_.flops, "FLOP"),
        with_unit(static_cast<double>(timings_.arena_bytes), "B"), slowest_);
  }

  /// Ties a layer's box and its row together, and gives both its colour.
  std::string attributes_of(size_t position) const {
    return fmt::format(R"( data-layer="{}" style="--heat:{:.3f}")", position,
                       slowest_ > 0 ? timings_.layers[position].milliseconds / slowest_ : 0);
  }

  Box box_of(const Node& node) const {
    const LayerName name(node);
    const auto timed = positions_.find(&node);
    if (timed == positions_.end()) return {name.title(), name.op};
    const LayerTiming& layer = timings_.layers[timed->second];
    return {name.title(), fmt::format("{:.3f} ms, {}", layer.milliseconds, name.op), attributes_of(timed->second)};
  }

  std::string drawing() const {
    const Graph& graph = timings_.variant->graph;
    const Flow flow = trace_flow(
        graph, [&](const Node& node) { return positions_.contains(&node) || node.is_any<op::If, op::Loop>(); });
    std::vector<Box> boxes;
    std::vector<Flow::Sources> sources;
    for (const Flow::Vertex& vertex : flow.vertices) {
      const size_t index = boxes.size();
      const std::string_view role =
          index < timings_.input_types.size() ? timings_.input_types[index] : std::string_view("state");
      boxes.push_back(vertex.node != nullptr ? box_of(*vertex.node)
                                             : Box{graph.inputs()[index]->name(), std::string(role)});
      sources.push_back(vertex.sources);
    }
    for (size_t i = 0; i < flow.outputs.size(); ++i) {
      boxes.push_back({graph.output_names()[i], "output"});
      sources.push_back(flow.outputs[i]);
    }
    return svg(boxes, lay_out(sources));
  }

  static std::string svg(std::span<const Box> boxes, const Layout& layout) {
    constexpr double kMargin = 16;
    std::string text = fmt::format(
        "<section id=\"graph\"><svg width=\"{2:.0f}\" height=\"{3:.0f}\" viewBox=\"{0:.0f} {1:.0f} {2:.0f} "
        "{3:.0f}\">\n",
        layout.left - kMargin, -kMargin, layout.right - layout.left + (2 * kMargin), layout.bottom + (2 * kMargin));
    for (const auto& line : layout.lines) text += path(line);
    for (size_t i = 0; i < boxes.size(); ++i) {
      const auto& [name, remark, attributes] = boxes[i];
      text += fmt::format(
          "<g transform=\"translate({:.0f} {:.0f})\"{}><title>{}</title>"
          "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"5\"/><text y=\"-3\">{}</text><text "
          "y=\"12\">{}</text></g>\n",
          layout.boxes[i].x, layout.boxes[i].y, attributes, as_text(name), -Layout::kBoxWidth / 2,
          -Layout::kBoxHeight / 2, Layout::kBoxWidth, Layout::kBoxHeight, as_text(end_of(name)), remark);
    }
    return text + "</svg></section>\n";
  }

  std::string table() const {
    std::string text(kTableHead);
    for (size_t i = 0; i < timings_.layers.size(); ++i) {
      const LayerTiming& layer = timings_.layers[i];
      text += fmt::format(R"(<tr{0}><td data-value="{1}">{1}<td class="text">{2}<td data-value="{3}">{3:.3f})",
                          attributes_of(i), i + 1, as_text(layer.name.title()), layer.milliseconds);
      text += fmt::format(R"(<td class="share" data-value="{0}">{0:.1f}%<td data-value="{1}">{2})", layer.share * 100,
                          layer.gflops_per_second(), layer.rate_text());
      text += fmt::format("<td>{0}<td class=\"text\">{1}<td>{2}<td data-value=\"{3}\">{3:.0f}\n", as_text(layer.kernel),
                          layer.name.operation, layer.shape, layer.calls);
    }
    return text + "</table></section>\n";
  }

  const Timings& timings_;
  std::unordered_map<const Node*, size_t> positions_;
  double slowest_ = 0;
};

}  // namespace

std::string profile_page(const Timings& timings) { return Page(timings).write(); }

}  // namespace stretto
