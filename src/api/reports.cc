#include "api/reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "runtime/profile.h"

namespace stretto {
namespace {

using Json = nlohmann::ordered_json;
using Counts = std::map<std::string, int64_t>;

/// Names from a model need not be valid UTF-8.
std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

struct Census {
  std::map<std::string, Counts> operators;  ///< By back end.
  int64_t parameters = 0;
  int64_t weight_bytes = 0;
};

Census take_census(const Program& program) {
  Census census;
  program.for_each_node([&](const Node& node, const Backend* backend) {
    if (const auto* constant = node.as<op::Constant>()) {
      census.parameters += constant->value.count();
      census.weight_bytes += constant->value.byte_size();
    } else if (node.as<op::Reshape>() == nullptr) {
      ++census.operators[std::string(backend != nullptr ? backend->name() : "runtime")][name(node.op())];
    }
  });
  return census;
}

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape;
    if (port.shape) {
      shape = Json::array();
      for (const Dim& size : *port.shape)
        shape.push_back(size.is_constant() ? Json(size.value()) : Json(size_name(size)));
    }
    list.push_back({{"name", port.name}, {"dtype", name(port.dtype)}, {"shape", shape}});
  }
  return list;
}

std::string ports_text(std::string_view title, const std::vector<Port>& ports) {
  size_t width = 0;
  for (const Port& port : ports) width = std::max(width, escape(port.name).size());
  std::string text = fmt::format("{}\n", title);
  for (const Port& port : ports) {
    text += fmt::format("  {:{}}  {} {}\n", escape(port.name), width, name(port.dtype),
                        port.shape ? to_string(*port.shape) : "of any rank");
  }
  return text;
}

std::string counts_text(std::string_view title, const Counts& counts) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater<>(), &std::pair<std::string, int64_t>::second);
  std::string text = fmt::format("{}\n", title);
  for (const auto& [what, count] : sorted) text += fmt::format("  {:5}  {}\n", count, what);
  return text;
}

std::string summary_json(const Engine& engine, const Variant* variant) {
  Json json{{"backend", engine.options().backend.name},
            {"precision", engine.options().backend.precision},
            {"threads", engine.threads()},
            {"metadata", Json::object()},
            {"inputs", ports_json(engine.inputs())},
            {"outputs", ports_json(engine.outputs())},
            {"built", variant != nullptr}};
  for (const auto& [key, value] : engine.metadata()) json["metadata"][key] = value;
  if (variant != nullptr) {
    const Census census = take_census(variant->program);
    json["parameters"] = census.parameters;
    json["weight_bytes"] = census.weight_bytes;
    json["operators"] = census.operators;
    json["rewrites"] = variant->rewrites;
  }
  return dump(json);
}

std::string summary_text(const Engine& engine, const Variant* variant) {
  constexpr size_t kMaxValueLength = 100;  // Some models keep a whole label list in their metadata.
  std::string text = fmt::format("Back end {}, precision {}, {}\n", engine.options().backend.name,
                                 engine.options().backend.precision, plural(engine.threads(), "thread"));
  for (const auto& [key, value] : engine.metadata()) {
    text += fmt::format("  {}: {}\n", escape(key),
                        value.size() > kMaxValueLength ? plural(std::ssize(value), "byte") : escape(value));
  }
  text += ports_text("Inputs", engine.inputs()) + ports_text("Outputs", engine.outputs());
  if (variant == nullptr) return text + "The graph depends on its inputs, and is built by the first run.\n";

  const Census census = take_census(variant->program);
  text += fmt::format("Weights\n  {}, {:.2f} MB\n", plural(census.parameters, "parameter"),
                      static_cast<double>(census.weight_bytes) / 1e6);
  for (const auto& [backend, counts] : census.operators) {
    text += counts_text(backend == "runtime" ? "Operators between stages" : "Operators on " + backend, counts);
  }
  return variant->rewrites.empty() ? text : text + counts_text("Rewrites", variant->rewrites);
}

}  // namespace

std::string size_name(const Dim& size) { return size.symbol_name() != nullptr ? *size.symbol_name() : to_string(size); }

std::string summary_report(const Engine& engine, ReportFormat format) {
  const std::shared_ptr<const Variant> variant = engine.variant();
  return format == ReportFormat::kJson ? summary_json(engine, variant.get()) : summary_text(engine, variant.get());
}

std::string profile_report(Engine& engine, std::span<const Tensor* const> inputs, int runs, ReportFormat format) {
  if (runs < 1) throw invalid_argument("a profile needs at least 1 run, not {}", runs);
  Profile profile;
  std::vector<std::shared_ptr<const Variant>> variants;  // The profile points at their nodes.
  for (int run = 0; run <= runs; ++run) {
    std::vector<Tensor> outputs(engine.outputs().size());
    auto variant = engine.run(inputs, outputs, run > 0 ? &profile : nullptr);
    if (variants.empty() || variants.back() != variant) variants.push_back(std::move(variant));
  }
  double total = 0;
  for (const Profile::Entry& entry : profile.entries()) total += entry.seconds;

  Json nodes = Json::array();
  std::string text =
      fmt::format("{:>9} {:>6} {:>8}  {:22} {:22} {}\n", "ms", "share", "GFLOP/s", "kernel", "result", "node");
  for (const Profile::Entry& entry : profile.entries()) {
    const Node& node = *entry.node;
    const double milliseconds = entry.seconds * 1e3 / runs;
    const double share = total > 0 ? entry.seconds / total : 0;
    const double rate = entry.seconds > 0 ? entry.flops / entry.seconds / 1e9 : 0;
    const std::string result = node.outputs().empty() ? "" : to_string(node.output()->shape());
    nodes.push_back({{"name", node.origin().name},
                     {"type", node.origin().kind},
                     {"operator", name(node.op())},
                     {"kernel", entry.kernel},
                     {"shape", result},
                     {"ms", milliseconds},
                     {"share", share},
                     {"gflops", rate}});
    text += fmt::format("{:9.3f} {:5.1f}% {:>8}  {:22} {:22} {}\n", milliseconds, share * 100,
                        rate > 0 ? fmt::format("{:.1f}", rate) : "", entry.kernel, result,
                        escape(node.origin().name.empty() ? node.origin().kind : node.origin().name));
  }
  const double total_ms = total * 1e3 / runs;
  if (format == ReportFormat::kJson) return dump({{"runs", runs}, {"total_ms", total_ms}, {"nodes", nodes}});
  return text + fmt::format("{:9.3f} in all, as the mean of {}\n", total_ms, plural(runs, "run"));
}

}  // namespace stretto
