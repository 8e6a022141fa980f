// The C interface: summaries, inspections, profiles and verifications.
#include "api/handles.h"
#include "api/insight/inspection.h"
#include "api/insight/profile_report.h"
#include "api/insight/summary.h"
#include "api/insight/verification.h"

using namespace stretto;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

struct stretto_report {  // NOLINT(readability-identifier-naming): stretto.h names it.
  std::unique_ptr<const Report> findings;
};

namespace {

std::unique_ptr<Report> profile(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                                size_t input_count, int runs) {
  const auto ordered = ordered_inputs(required(engine, "engine")->core(), names, inputs, input_count);
  return record_profile(engine->clone, ordered, runs);
}

}  // namespace

stretto_status stretto_engine_summary(const stretto_engine* engine, stretto_report_format format, char** text) {
  return guarded([&] {
    required(text, "text");
    const Summary summary = summarize(required(engine, "engine")->core());
    *text = hand_over(checked_format(format) == ReportFormat::kJson ? to_json(summary) : to_text(summary));
  });
}

stretto_status stretto_profile(stretto_engine* engine, const char* const* names, const stretto_tensor* const* inputs,
                               size_t input_count, int runs, stretto_report_format format, char** text) {
  return guarded([&] {
    required(text, "text");
    const ReportFormat form = checked_format(format);
    *text = hand_over(profile(engine, names, inputs, input_count, runs)->write(form));
  });
}

stretto_status stretto_inspect(const char* path, const stretto_options* options, stretto_report** report) {
  return guarded([&] {
    required(report, "report");
    with_model_file(path, [&](const Blob& content, const std::string& file) {
      *report = new stretto_report{inspect(content, file, options != nullptr ? options->options : EngineOptions())};
    });
  });
}

stretto_status stretto_record_profile(stretto_engine* engine, const char* const* names,
                                      const stretto_tensor* const* inputs, size_t input_count, int runs,
                                      stretto_report** report) {
  return guarded([&] {
    required(report, "report");
    *report = new stretto_report{profile(engine, names, inputs, input_count, runs)};
  });
}

stretto_status stretto_verify(const stretto_engine* engine, const char* const* names,
                              const stretto_tensor* const* inputs, size_t input_count,
                              const stretto_tensor* const* expected, size_t expected_count, double tolerance,
                              stretto_report** report) {
  return guarded([&] {
    required(report, "report");
    const auto ordered = ordered_inputs(required(engine, "engine")->core(), names, inputs, input_count);
    std::vector<Tensor> wanted;
    for (const stretto_tensor* entry : required_span(expected, expected_count, "expected")) {
      wanted.push_back(entry != nullptr ? entry->tensor : Tensor());
    }
    const std::optional<double> limit = tolerance < 0 ? std::nullopt : std::optional(tolerance);
    *report = new stretto_report{verify_outputs(engine->clone.engine(), ordered, std::move(wanted), limit)};
  });
}

stretto_status stretto_report_text(const stretto_report* report, stretto_report_format format, char** text) {
  return guarded([&] {
    required(text, "text");
    if (static_cast<unsigned>(format) > unsigned{STRETTO_REPORT_HTML}) {
      throw invalid_argument("{} is not a report format", static_cast<int>(format));
    }
    *text = hand_over(required(report, "report")->findings->write(static_cast<ReportFormat>(format)));
  });
}

int stretto_report_passed(const stretto_report* report) {
  return report != nullptr && report->findings->passed() ? 1 : 0;
}

void stretto_report_destroy(stretto_report* report) { delete report; }
