// stretto inspect: describes a model and how it will run, or why it cannot.
#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/progress.h"

namespace stretto::cli {

void inspect(const CommonArguments& common, const InspectArguments& arguments) {
  const std::optional<std::string>& dot_file = arguments.dot_file;
  const bool draws_to_output = dot_file && (dot_file->empty() || *dot_file == "-");
  if (draws_to_output && common.json) fail_usage("--dot needs a file where --json takes standard output");
  const Report report = with_progress("loading", [&] { return stretto::inspect(common.model, common.options); });
  if (dot_file && !draws_to_output) save_report(report, ReportFormat::kDot, *dot_file);
  const ReportFormat format = draws_to_output ? ReportFormat::kDot
                              : common.json   ? ReportFormat::kJson
                                              : ReportFormat::kText;
  fmt::print("{}{}", printable_lines(report.text(format)), common.json ? "\n" : "");
}

}  // namespace stretto::cli
