// The C interface: calibration, and the options that quantise a model as it loads.
#include <algorithm>
#include <cmath>

#include "api/handles.h"
#include "api/quantization/quantize.h"
#include "api/quantization/ranges_file.h"
#include "api/quantization/report.h"
#include "base/text.h"

// NOLINTBEGIN(readability-identifier-naming): stretto.h names these.
struct stretto_calibration {
  stretto::quantization::Calibration settings;
};

struct stretto_batch {
  const stretto::Engine& engine;
  std::optional<stretto::quantization::Batch> tensors;
  std::exception_ptr refusal;  ///< Of the latest fill, which a callback may fail to pass on.
};
// NOLINTEND(readability-identifier-naming)

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.
using quantization::Calibration;
using quantization::Method;

namespace {

template <typename T>
T choose(std::string_view what, const char* given, const std::vector<std::pair<std::string, T>>& choices) {
  std::vector<std::string> names;
  for (const auto& [name, value] : choices) {
    if (name == required(given, what)) return value;
    names.push_back(name);
  }
  throw invalid_argument("{} must be one of {}, not {}", what, quote_all(names), quote(given));
}

template <typename Change>
stretto_status change(stretto_calibration* calibration, const Change& apply) {
  return guarded([&] { apply(required(calibration, "calibration")->settings); });
}

void check_callback(stretto_status status, std::string_view callback) {
  if (status == STRETTO_OK) return;
  const bool known = status > STRETTO_OK && status <= STRETTO_INTERNAL;
  throw Error(known ? static_cast<ErrorKind>(status) : ErrorKind::kBadInput,
              fmt::format("the {} callback failed", callback));
}

quantization::Batch copy_to_host(const Engine& engine, std::span<const Tensor* const> inputs) {
  quantization::Batch copies;
  for (const Tensor* x : inputs) copies.push_back(x->is_on_device() ? to_host(*x, *engine.device(), {}) : x->copy());
  return copies;
}

}  // namespace

stretto_status stretto_options_set_ranges(stretto_options* options, const char* path) {
  return guarded([&] {
    required(options, "options")->options.optimize.quantization.recipe =
        std::make_shared<quantization::Recipe>(quantization::read_ranges(required(path, "path")));
  });
}

stretto_status stretto_options_set_weights(stretto_options* options, const char* type) {
  return guarded([&] {
    required(options, "options")->options.optimize.quantization.weight_bits =
        choose<int>("weights", type, {{"int8", 8}, {"int4", 4}});
  });
}

stretto_status stretto_calibration_create(stretto_calibration** calibration) {
  return guarded([&] {
    required(calibration, "calibration");
    *calibration = new stretto_calibration;
  });
}

void stretto_calibration_destroy(stretto_calibration* calibration) { delete calibration; }

stretto_status stretto_calibration_set_method(stretto_calibration* calibration, const char* method) {
  return change(calibration, [&](Calibration& to) {
    to.method = choose<Method>(
        "method", method,
        {{"minmax", Method::kMinMax}, {"percentile", Method::kPercentile}, {"entropy", Method::kEntropy}});
  });
}

stretto_status stretto_calibration_set_percentile(stretto_calibration* calibration, double percentile) {
  return change(calibration, [&](Calibration& to) {
    // Less is more likely to be a fraction, such as 0.9999, than meant.
    if (!(percentile >= 50 && percentile <= 100)) {
      throw invalid_argument("the percentile must be from 50 to 100, not {}", percentile);
    }
    to.percentile = percentile;
  });
}

stretto_status stretto_calibration_set_max_error(stretto_calibration* calibration, double error) {
  return change(calibration, [&](Calibration& to) {
    if (!std::isfinite(error) || error < 0)
      throw invalid_argument("the largest error must be 0 or more, not {}", error);
    to.max_error = error;
  });
}

stretto_status stretto_calibration_save_ranges(stretto_calibration* calibration, const char* path) {
  return change(calibration, [&](Calibration& to) { to.ranges_path = required(path, "path"); });
}

stretto_status stretto_calibration_set_progress(stretto_calibration* calibration, stretto_progress_callback progress,
                                                void* user_data) {
  return change(calibration, [&](Calibration& to) {
    to.progress = [progress, user_data](const char* stage, size_t done, size_t total) {
      if (progress != nullptr) check_callback(progress(stage, done, total, user_data), "progress");
    };
  });
}

stretto_status stretto_batch_fill(stretto_batch* batch, const char* const* names, const stretto_tensor* const* inputs,
                                  size_t input_count) {
  return guarded([&] {
    if (required(batch, "batch")->tensors) throw invalid_argument("the batch is filled already");
    try {
      batch->tensors = copy_to_host(batch->engine, ordered_inputs(batch->engine, names, inputs, input_count));
    } catch (...) {
      batch->refusal = std::current_exception();
      throw;
    }
  });
}

stretto_status stretto_quantize(const stretto_engine* engine, const stretto_calibration* calibration,
                                stretto_batch_callback next_batch, void* user_data, stretto_engine** quantized) {
  return guarded([&] {
    required(quantized, "quantized");
    required(next_batch, "next_batch");
    const Engine& source = required(engine, "engine")->core();
    const auto next = [&] {
      stretto_batch batch{source};
      const stretto_status status = next_batch(&batch, user_data);
      if (batch.refusal && !batch.tensors) std::rethrow_exception(batch.refusal);
      check_callback(status, "batch");
      return std::move(batch.tensors);
    };
    const Calibration settings = calibration != nullptr ? calibration->settings : Calibration();
    *quantized = new stretto_engine(quantization::quantize(source, next, settings));
  });
}

stretto_status stretto_engine_quantization_report(const stretto_engine* engine, stretto_report_format format,
                                                  char** text) {
  return guarded([&] {
    required(text, "text");
    const auto& report = required(engine, "engine")->core().options().quantization_report;
    if (!report) throw invalid_argument("only an engine that a calibration has made has this report");
    *text = hand_over(checked_format(format) == ReportFormat::kJson ? report_json(*report) : report_text(*report));
  });
}
