// stretto verify: compares a back end and precision with the reference, or with expected outputs.
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/failure.h"
#include "cli/made_up.h"
#include "cli/progress.h"

namespace stretto::cli {

void verify(const CommonArguments& common, const VerifyArguments& arguments) {
  const Engine engine = load_engine(common.model, common.options);
  std::vector<Feed> feeds = read_feeds(arguments.inputs, engine.inputs());
  std::vector<Tensor> expected;
  if (arguments.expected_files.empty()) {
    feeds = complete_feeds(std::move(feeds), engine.inputs(), arguments.seed);
  } else {
    expected = read_expected(arguments.expected_files, engine.outputs());
  }
  const Report report =
      with_progress("verifying", [&] { return engine.verify(to_inputs(feeds), expected, arguments.tolerance); });
  print_warnings(engine);

  if (common.json) {
    Json findings = {{"inputs", describe_feeds(feeds)}};
    findings.update(Json::parse(report.text(ReportFormat::kJson)));
    print_json(findings);
  } else {
    print_feeds(feeds);
    fmt::print("{}", printable_lines(report.text()));
  }
  if (!report.passed()) fail("the verification has failed");
}

}  // namespace stretto::cli
