#include "api/insight/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/insight/json.h"
#include "api/insight/stand_ins.h"
#include "base/text.h"
#include "ir/decompose.h"

namespace stretto {
namespace {

Census take_census(const Variant& variant, const CustomFactories& supplied) {
  Census census{.first_backend = std::string(variant.backends.front()->name()), .rewrites = variant.rewrites};
  variant.program.for_each_node([&](const Node& node, const Backend* backend) {
    if (const auto* constant = node.as<op::Constant>()) {
      census.parameters += constant->value.count();
      census.weight_bytes += constant->value.byte_size();
      return;
    }
    if (node.as<op::Reshape>() != nullptr || is_stand_in(node)) return;
    ++census.operators[std::string(backend != nullptr ? backend->name() : "runtime")][name(node.op())];
    if (is_fused(node.op(), node.inputs().size())) ++census.fused[operation_name(node)];
    if (const auto* custom = node.as<op::Custom>()) {
      ++(supplied.contains(custom->kernel->name()) ? census.custom : census.fallback)[custom->kernel->name()];
    }
  });
  // Kernels pack their weights when a plan first needs them.
  for (const std::shared_ptr<Backend>& backend : variant.backends)
    census.packed_weight_bytes += backend->weight_bytes();
  return census;
}

/// "cuda:0 (NVIDIA H100 80GB HBM3)".
std::string describe_device(const std::string& name) {
  const auto found = std::ranges::find(device_descriptions(), name, &DeviceDescription::name);
  return found != device_descriptions().end() ? fmt::format("{} ({})", name, found->description) : name;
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
  std::string text = ports.empty() ? "" : fmt::format("{}\n", title);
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

std::string operators_text(const Census& census) {
  const auto take = [&](const std::string& backend) {
    return census.operators.contains(backend) ? census.operators.at(backend) : Counts();
  };
  const std::string& first = census.first_backend;
  std::string text = counts_text("Operators on " + first, take(first));
  for (const auto& [backend, counts] : census.operators) {
    if (backend == first || backend == "runtime") continue;
    text += counts_text(fmt::format("Operators on {}, not on {}", backend, first), counts);
  }
  return text + counts_text("Operators between stages", take("runtime")) +
         counts_text("Custom operators", census.custom) +
         counts_text("Operators that fall back to PyTorch", census.fallback);
}

std::string bytes_text(int64_t bytes) { return with_unit(static_cast<double>(bytes), "B"); }

std::string weights_text(const Census& census) {
  const int64_t packed = census.packed_weight_bytes;
  return fmt::format("Weights\n  {}, {}{}\n", plural(census.parameters, "parameter"), bytes_text(census.weight_bytes),
                     packed > 0 ? fmt::format("; {} packed so far", bytes_text(packed)) : "");
}

std::string cost_text(const Findings& findings) {
  if (!findings.obstacle.empty()) return "";
  if (!findings.cost) return fmt::format("One run\n  not counted: {}\n", findings.reason_for_no_cost);
  const Cost& cost = *findings.cost;
  std::string shapes;
  for (const auto& [input, shape] : cost.shapes) {
    shapes += fmt::format("{} {} {}", shapes.empty() ? " of" : ",", escape(input), to_string(shape));
  }
  std::string text = fmt::format(
      "One run{}\n  {}, in an arena of {}{}\n", shapes, with_unit(cost.flops, "FLOP"), bytes_text(cost.arena_bytes),
      cost.device_arena_bytes > 0 ? fmt::format(" and one of {} on the device", bytes_text(cost.device_arena_bytes))
                                  : "");
  if (!cost.complete) text += "  up to the first node whose work depends on the data; a profile counts a whole run\n";
  return text;
}

std::string obstacle_text(const Summary& summary) {
  if (!summary.findings || summary.findings->obstacle.empty()) return "";
  return fmt::format("Cannot run: {}\n{}", summary.findings->obstacle,
                     summary.census && !summary.findings->unsupported.empty()
                         ? "The counts above suppose that each of these gives results like its first input.\n"
                         : "");
}

std::string graph_text(const Summary& summary) {
  const std::string cost = summary.findings ? cost_text(*summary.findings) : "";
  if (const std::optional<Census>& census = summary.census) {
    return weights_text(*census) + cost + operators_text(*census) + counts_text("Fused operators", census->fused) +
           counts_text("Rewrites", census->rewrites);
  }
  if (summary.findings && !summary.findings->obstacle.empty()) return "";
  const std::string& reason = summary.reason_for_waiting;
  return cost + fmt::format("The graph depends on its inputs, and is built by the first run{}{}.\n",
                            reason.empty() ? "" : ": ", reason);
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json findings_json(const Findings& findings) {
  const std::optional<Cost>& cost = findings.cost;
  return {{"runnable", findings.obstacle.empty()},
          {"obstacle", text_or_null(findings.obstacle)},
          {"unsupported", findings.unsupported},
          {"counted_shapes", cost ? Json(cost->shapes) : Json()},
          {"counted_whole_run", cost && cost->complete},
          {"flops", cost ? Json(cost->flops) : Json()},
          {"arena_bytes", cost ? Json(cost->arena_bytes) : Json()},
          {"device_arena_bytes", cost ? Json(cost->device_arena_bytes) : Json()}};
}

}  // namespace

Summary summarize(const Engine& engine) {
  Summary summary{.backend = engine.options().backend.name,
                  .device = engine.device() ? engine.device()->name() : "",
                  .precision = engine.options().backend.precision,
                  .threads = engine.threads(),
                  .metadata = engine.metadata(),
                  .inputs = engine.inputs(),
                  .outputs = engine.outputs(),
                  .reason_for_waiting = engine.reason_for_waiting()};
  for (const Variable& variable : engine.variables()) summary.variables.push_back(variable.port);
  for (const std::string* warning : engine.warnings()) summary.warnings.push_back(*warning);
  if (const auto variant = engine.variant()) summary.census = take_census(*variant, engine.options().import.operators);
  return summary;
}

std::string to_text(const Summary& summary) {
  constexpr size_t kMaxValueLength = 100;  // Some models keep a whole label list in their metadata.
  std::string text = fmt::format("Back end {}, precision {}{}\n", summary.backend, summary.precision,
                                 summary.threads > 0 ? ", " + plural(summary.threads, "thread") : "");
  if (!summary.device.empty()) text += fmt::format("  device: {}\n", describe_device(summary.device));
  for (const auto& [key, value] : summary.metadata) {
    text += fmt::format("  {}: {}\n", escape(key),
                        value.size() > kMaxValueLength ? plural(std::ssize(value), "byte") : escape(value));
  }
  text += ports_text("Inputs", summary.inputs) + ports_text("Outputs", summary.outputs) +
          ports_text("State", summary.variables) + graph_text(summary);
  for (const std::string& warning : summary.warnings) text += fmt::format("Warning: {}\n", warning);
  return text + obstacle_text(summary);
}

std::string to_json(const Summary& summary) {
  Json json{{"backend", summary.backend},
            {"device", text_or_null(summary.device)},
            {"precision", summary.precision},
            {"threads", summary.threads},
            {"metadata", Json::object()},
            {"inputs", ports_json(summary.inputs)},
            {"outputs", ports_json(summary.outputs)},
            {"variables", ports_json(summary.variables)},
            {"warnings", summary.warnings},
            {"built", summary.census.has_value()}};
  for (const auto& [key, value] : summary.metadata) json["metadata"][key] = value;
  if (const std::optional<Census>& census = summary.census) {
    json["parameters"] = census->parameters;
    json["weight_bytes"] = census->weight_bytes;
    json["packed_weight_bytes"] = census->packed_weight_bytes;
    json["operators"] = census->operators;
    json["fused"] = census->fused;
    json["custom"] = census->custom;
    json["fallback"] = census->fallback;
    json["rewrites"] = census->rewrites;
  }
  if (summary.findings) json.update(findings_json(*summary.findings));
  return dump(json);
}

}  // namespace stretto
