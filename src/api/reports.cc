#include "api/reports.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "ir/custom_operator.h"
#include "runtime/profile.h"

namespace stretto {
namespace {

using Json = nlohmann::ordered_json;
using Counts = std::map<std::string, int64_t>;

/// Names from a model need not be valid UTF-8.
std::string dump(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

struct Census {
  std::map<std::string, Counts> operators;  ///< By back end.
  Counts custom;                            ///< The caller's own operators, by name.
  Counts fallback;                          ///< Those that went to the caller's fallback.
  int64_t parameters = 0;
  int64_t weight_bytes = 0;
};

Census take_census(const Program& program, const CustomFactories& supplied) {
  Census census;
  program.for_each_node([&](const Node& node, const Backend* backend) {
    if (const auto* constant = node.as<op::Constant>()) {
      census.parameters += constant->value.count();
      census.weight_bytes += constant->value.byte_size();
    } else if (node.as<op::Reshape>() == nullptr) {
      ++census.operators[std::string(backend != nullptr ? backend->name() : "runtime")][name(node.op())];
    }
    if (const auto* custom = node.as<op::Custom>()) {
      ++(supplied.contains(custom->kernel->name()) ? census.custom : census.fallback)[custom->kernel->name()];
    }
  });
  return census;
}

/// Kernels pack their weights when a plan first needs them.
int64_t packed_weight_bytes(const Variant& variant) {
  int64_t bytes = 0;
  for (const std::shared_ptr<Backend>& backend : variant.backends) bytes += backend->weight_bytes();
  return bytes;
}

std::vector<Port> variable_ports(const Engine& engine) {
  std::vector<Port> ports(engine.variables().size());
  std::ranges::transform(engine.variables(), ports.begin(), &Variable::port);
  return ports;
}

/// "cuda:0 (NVIDIA H100 80GB HBM3)".
std::string describe(const Device& device) {
  const auto found = std::ranges::find(device_descriptions(), device.name(), &DeviceDescription::name);
  return found != device_descriptions().end() ? fmt::format("{} ({})", found->name, found->description) : device.name();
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
    list.push_back({{"name", port.name}, {"dtype", name(port.dtype)}, {"shape", shape}, {"typed", port.typed}});
  }
  return list;
}

std::string ports_text(std::string_view title, const std::vector<Port>& ports) {
  size_t width = 0;
  for (const Port& port : ports) width = std::max(width, escape(port.name).size());
  std::string text = fmt::format("{}\n", title);
  for (const Port& port : ports) {
    text += fmt::format("  {:{}}  {} {}\n", escape(port.name), width, port.typed ? name(port.dtype) : "any type",
                        port.shape ? to_string(*port.shape) : "of any rank");
  }
  return text;
}

std::string counts_text(std::string_view title, const Counts& counts) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater<>(), &std::pair<std::string, int64_t>::second);
  std::string text = counts.empty() ? "" : fmt::format("{}\n", title);
  for (const auto& [what, count] : sorted) text += fmt::format("  {:5}  {}\n", count, escape(what));
  return text;
}

std::string summary_json(const Engine& engine, const Variant* variant) {
  Json json{{"backend", engine.options().backend.name},
            {"device", engine.device() ? Json(engine.device()->name()) : Json()},
            {"precision", engine.options().backend.precision},
            {"threads", engine.threads()},
            {"metadata", Json::object()},
            {"inputs", ports_json(engine.inputs())},
            {"outputs", ports_json(engine.outputs())},
            {"variables", ports_json(variable_ports(engine))},
            {"warnings", Json::array()},
            {"built", variant != nullptr}};
  for (const std::string* warning : engine.warnings()) json["warnings"].push_back(*warning);
  for (const auto& [key, value] : engine.metadata()) json["metadata"][key] = value;
  if (variant != nullptr) {
    const Census census = take_census(variant->program, engine.options().import.operators);
    json["parameters"] = census.parameters;
    json["weight_bytes"] = census.weight_bytes;
    json["packed_weight_bytes"] = packed_weight_bytes(*variant);
    json["operators"] = census.operators;
    json["custom"] = census.custom;
    json["fallback"] = census.fallback;
    json["rewrites"] = variant->rewrites;
  }
  return dump(json);
}

std::string operators_text(const Census& census, const Backend& chosen) {
  const auto take = [&](const std::string& backend) {
    return census.operators.contains(backend) ? census.operators.at(backend) : Counts();
  };
  const std::string first(chosen.name());
  std::string text = counts_text("Operators on " + first, take(first));
  for (const auto& [backend, counts] : census.operators) {
    if (backend == first || backend == "runtime") continue;
    text += counts_text(fmt::format("Operators on {}, not on {}", backend, first), counts);
  }
  return text + counts_text("Operators between stages", take("runtime")) +
         counts_text("Custom operators", census.custom) +
         counts_text("Operators that fall back to PyTorch", census.fallback);
}

std::string graph_text(const Engine& engine, const Variant* variant) {
  if (variant == nullptr) {
    const std::string& reason = engine.reason_for_waiting();
    return fmt::format("The graph depends on its inputs, and is built by the first run{}{}.\n",
                       reason.empty() ? "" : ": ", reason);
  }
  const Census census = take_census(variant->program, engine.options().import.operators);
  const auto megabytes = [](int64_t bytes) { return fmt::format("{:.2f} MB", static_cast<double>(bytes) / 1e6); };
  const int64_t packed = packed_weight_bytes(*variant);
  return fmt::format("Weights\n  {}, {}{}\n", plural(census.parameters, "parameter"), megabytes(census.weight_bytes),
                     packed > 0 ? fmt::format("; {} packed so far", megabytes(packed)) : "") +
         operators_text(census, *variant->backends.front()) + counts_text("Rewrites", variant->rewrites);
}

std::string summary_text(const Engine& engine, const Variant* variant) {
  constexpr size_t kMaxValueLength = 100;  // Some models keep a whole label list in their metadata.
  std::string text = fmt::format("Back end {}, precision {}, {}\n", engine.options().backend.name,
                                 engine.options().backend.precision, plural(engine.threads(), "thread"));
  if (engine.device()) text += fmt::format("  device: {}\n", describe(*engine.device()));
  for (const auto& [key, value] : engine.metadata()) {
    text += fmt::format("  {}: {}\n", escape(key),
                        value.size() > kMaxValueLength ? plural(std::ssize(value), "byte") : escape(value));
  }
  text += ports_text("Inputs", engine.inputs()) + ports_text("Outputs", engine.outputs());
  if (!engine.variables().empty()) text += ports_text("State", variable_ports(engine));
  text += graph_text(engine, variant);
  for (const std::string* warning : engine.warnings()) text += fmt::format("Warning: {}\n", *warning);
  return text;
}

}  // namespace

std::string size_name(const Dim& size) { return size.symbol_name() != nullptr ? *size.symbol_name() : to_string(size); }

std::string summary_report(const Engine& engine, ReportFormat format) {
  const std::shared_ptr<const Variant> variant = engine.variant();
  return format == ReportFormat::kJson ? summary_json(engine, variant.get()) : summary_text(engine, variant.get());
}

std::string profile_report(Clone& clone, std::span<const Tensor* const> inputs, int runs, ReportFormat format) {
  if (runs < 1) throw invalid_argument("a profile needs at least 1 run, not {}", runs);
  Profile profile;
  std::vector<std::shared_ptr<const Variant>> variants;  // The profile points at their nodes.
  for (int run = 0; run <= runs; ++run) {
    auto variant = clone.rehearse(inputs, run > 0 ? &profile : nullptr);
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
  if (format == ReportFormat::kJson) {
    return dump({{"runs", runs}, {"total_ms", total_ms}, {"arena_bytes", profile.arena_bytes()}, {"nodes", nodes}});
  }
  return text + fmt::format("{:9.3f} in all, as the mean of {}\n", total_ms, plural(runs, "run"));
}

}  // namespace stretto
