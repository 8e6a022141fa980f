// The subcommands, and the arguments that each takes.
#pragma once

#include <chrono>
#include <stretto/stretto.hpp>
#include <string>

#include "cli/feeds.h"

namespace stretto::cli {

struct CommonArguments {
  std::string model;
  Options options;
  bool json = false;
};

struct RunArguments {
  InputArguments inputs;
  std::string output_file;
  std::string labels_file;
  size_t top = 5;
};

struct BenchArguments {
  InputArguments inputs;
  int runs = 0;  // at 0, as many as fit in `seconds`
  double seconds = 2;
  unsigned seed = 0;
  bool profile = false;
  std::string trace_file;
  std::string html_file;
};

struct InspectArguments {
  std::optional<std::string> dot_file;  // empty or "-" for standard output
};

struct VerifyArguments {
  InputArguments inputs;
  std::vector<std::string> expected_files;  // each FILE or NAME=FILE
  std::optional<double> tolerance;
  unsigned seed = 0;
};

struct BuildArguments {
  InputArguments examples;
  std::string output_file;
};

void run(const CommonArguments& common, const RunArguments& arguments);
void inspect(const CommonArguments& common, const InspectArguments& arguments);
void bench(const CommonArguments& common, const BenchArguments& arguments);
void verify(const CommonArguments& common, const VerifyArguments& arguments);
void build(const CommonArguments& common, const BuildArguments& arguments);
void export_onnx(const CommonArguments& common, const BuildArguments& arguments);
void list_devices(bool json);
void list_rules(bool json);

// Writes an engine file, and describes it for a report.
Json save_engine(const Engine& engine, const std::string& path);
void print_saved(const Json& saved);

class Stopwatch {
 public:
  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace stretto::cli
