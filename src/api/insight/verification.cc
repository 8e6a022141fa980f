#include "api/insight/verification.h"

#include <algorithm>

#include "api/insight/agreement.h"
#include "api/insight/diagnosis.h"
#include "api/insight/json.h"
#include "base/text.h"

namespace stretto {
namespace {

// Enough to tell a sudden jump from an error that grows.
constexpr size_t kLayersShown = 6;

struct OutputCheck {
  std::string name;
  Ints shape;
  Ints expected_shape;
  double error;
  int64_t nans;
  int64_t expected_nans;
  bool passed;
};

void check_arguments(const Engine& engine, std::span<const Tensor* const> inputs, std::span<const Tensor> expected,
                     std::optional<double> tolerance) {
  if (tolerance && !(*tolerance >= 0 && *tolerance < 1)) {
    throw invalid_argument("the tolerance must be at least 0 and below 1, not {}", *tolerance);
  }
  if (std::ranges::any_of(inputs, &Tensor::is_on_device) || std::ranges::any_of(expected, &Tensor::is_on_device)) {
    throw invalid_argument("the tensors of a verification must lie on the host");
  }
  if (expected.empty()) return;
  if (expected.size() != engine.output_count()) {
    throw invalid_argument("the model has {}, but {} are expected",
                           plural(static_cast<int64_t>(engine.output_count()), "output"), expected.size());
  }
  if (std::ranges::none_of(expected, &Tensor::operator bool)) throw invalid_argument("no expected output is given");
}

std::string remark(const OutputCheck& output) {
  if (output.passed) return "";
  if (output.shape != output.expected_shape) {
    return fmt::format(": its shape is {}, not {}", to_string(output.shape), to_string(output.expected_shape));
  }
  if (output.nans == 0) return ": beyond the tolerance";
  return fmt::format(": {}{}", plural(output.nans, "NaN"), output.nans == output.expected_nans ? " on both sides" : "");
}

std::string describe_layer(const LayerCheck& layer) {
  const Origin& origin = layer.name.origin;
  return fmt::format("{}{}, at its {} (kernel {})", quote(layer.name.title()),
                     origin.name.empty() || origin.kind.empty() ? "" : fmt::format(" ({})", escape(origin.kind)),
                     layer.name.operation, layer.kernel);
}

Json check_json(const LayerCheck& layer) {
  Json json = layer_json(layer.name, layer.kernel);
  json.update({{"error", layer.error ? Json(*layer.error) : Json()}, {"has_nan", layer.has_nan}});
  return json;
}

class Verification final : public Report {
 public:
  Verification(const std::shared_ptr<Engine>& engine, std::span<const Tensor* const> inputs,
               std::vector<Tensor> expected, std::optional<double> tolerance)
      : backend_(engine->options().backend), against_reference_(expected.empty()) {
    Clone clone(engine);
    const Clone::Rehearsal ours = clone.rehearse(inputs);
    const Program& program = ours.variant->program;
    double usual = std::max(tolerance_for(backend_.precision), tolerance_for(program));
    if (against_reference_) {
      Clone::Rehearsal theirs = Clone(reference_engine(*engine, false)).rehearse(inputs);
      usual = std::max(usual, tolerance_for(theirs.variant->program));
      expected = std::move(theirs.outputs);
    }
    tolerance_ = tolerance.value_or(usual);

    std::vector<size_t> wrong;
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!expected[i]) continue;
      outputs_.push_back(check(engine->output(i).name, ours.outputs[i], expected[i], program));
      if (!outputs_.back().passed) wrong.push_back(i);
    }
    if (!wrong.empty()) diagnosis_ = diagnose(clone, program, inputs, wrong, tolerance_);
  }

  bool passed() const override { return std::ranges::all_of(outputs_, &OutputCheck::passed); }

  std::string write(ReportFormat format) const override {
    if (format == ReportFormat::kText) return text();
    if (format == ReportFormat::kJson) return json();
    throw invalid_argument("a verification is text or JSON");
  }

 private:
  OutputCheck check(const std::string& name, const Tensor& actual, const Tensor& expected,
                    const Program& program) const {
    if (is_float(actual.dtype()) != is_float(expected.dtype())) {
      throw bad_input("output {} is {}, but what is expected of it is {}", quote(name), describe(actual),
                      describe(expected));
    }
    const double error = output_error(actual, expected, program);
    const int64_t nans = count_nans(actual);
    // Only the caller can say that a NaN is right.
    const bool passed = error <= tolerance_ && (nans == 0 || !against_reference_);
    return {name, actual.shape(), expected.shape(), error, nans, count_nans(expected), passed};
  }

  std::string text() const {
    std::string text =
        fmt::format("{} in {} against {}, with a tolerance of {}\n  {:>9}  output\n", backend_.name, backend_.precision,
                    against_reference_ ? "reference" : "the expected outputs", tolerance_, "error");
    for (const OutputCheck& output : outputs_) {
      text += fmt::format("  {:9.2e}  {}{}\n", output.error, escape(output.name), remark(output));
    }
    return text + (passed() ? "The outputs agree.\n" : divergence_text() + nan_text());
  }

  std::string divergence_text() const {
    if (!diagnosis_.first_divergence) {
      if (std::ranges::all_of(outputs_, [&](const OutputCheck& output) { return output.error <= tolerance_; }))
        return "";
      return fmt::format("No layer diverges from reference after the same rewrites. The cause lies in {}.\n",
                         against_reference_ ? "those; switch rules off to find which"
                                            : "those, the import, the inputs or the expected values");
    }
    const size_t culprit = *diagnosis_.first_divergence;
    std::string rows;
    for (size_t i = culprit + 1, shown = 0; i-- > 0 && shown < kLayersShown;) {
      const LayerCheck& layer = diagnosis_.layers[i];
      if (!layer.error) continue;
      rows.insert(0,
                  fmt::format("  {:9.2e}  {} ({})\n", *layer.error, escape(layer.name.title()), layer.name.operation));
      ++shown;
    }
    return fmt::format(
        "Layers against reference, up to the first that diverges\n{}The first layer that diverges is {}.\n", rows,
        describe_layer(diagnosis_.layers[culprit]));
  }

  std::string nan_text() const {
    if (diagnosis_.input_with_nan) return fmt::format("Input {} holds a NaN.\n", quote(*diagnosis_.input_with_nan));
    if (!diagnosis_.first_nan) return "";
    return fmt::format("The first layer that makes a NaN is {}.\n",
                       describe_layer(diagnosis_.layers[*diagnosis_.first_nan]));
  }

  std::string json() const {
    Json outputs = Json::array();
    for (const OutputCheck& output : outputs_) {
      outputs.push_back({{"name", output.name},
                         {"shape", output.shape},
                         {"expected_shape", output.expected_shape},
                         {"error", output.error},
                         {"nans", output.nans},
                         {"expected_nans", output.expected_nans},
                         {"passed", output.passed}});
    }
    Json layers = Json::array();
    for (const LayerCheck& layer : diagnosis_.layers) layers.push_back(check_json(layer));
    const auto layer_or_null = [&](std::optional<size_t> index) { return index ? layers[*index] : Json(); };
    return dump({{"backend", backend_.name},
                 {"precision", backend_.precision},
                 {"against", against_reference_ ? "reference" : "expected"},
                 {"tolerance", tolerance_},
                 {"passed", passed()},
                 {"outputs", outputs},
                 {"first_divergence", layer_or_null(diagnosis_.first_divergence)},
                 {"first_nan", layer_or_null(diagnosis_.first_nan)},
                 {"input_with_nan", diagnosis_.input_with_nan ? Json(*diagnosis_.input_with_nan) : Json()},
                 {"layers", layers}});
  }

  BackendChoice backend_;
  bool against_reference_;
  double tolerance_ = 0;
  std::vector<OutputCheck> outputs_;
  Diagnosis diagnosis_;
};

}  // namespace

std::unique_ptr<Report> verify_outputs(const std::shared_ptr<Engine>& engine, std::span<const Tensor* const> inputs,
                                       std::vector<Tensor> expected, std::optional<double> tolerance) {
  check_arguments(*engine, inputs, expected, tolerance);
  return std::make_unique<Verification>(engine, inputs, std::move(expected), tolerance);
}

}  // namespace stretto
