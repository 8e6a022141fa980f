// Short descriptions of a run's outputs.
#include "cli/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/elements.h"

namespace stretto::cli {
namespace {

// What still fits on a line.
constexpr size_t kMostValuesShown = 10;

struct Statistics {
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = min;
  size_t nans = 0;  // the others leave these out
};

Statistics measure(const std::vector<double>& values) {
  Statistics statistics;
  double sum = 0;
  for (const double value : values) {
    statistics.min = std::fmin(statistics.min, value);
    statistics.max = std::fmax(statistics.max, value);
    statistics.nans += std::isnan(value) ? 1 : 0;
    sum += std::isnan(value) ? 0 : value;
  }
  if (statistics.nans < values.size()) statistics.mean = sum / static_cast<double>(values.size() - statistics.nans);
  return statistics;
}

// A tensor seen as many short rows.
struct Table {
  Shape rows;
  size_t columns;
};

std::optional<Table> as_table(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.size() < 2 || tensor.size() <= kMostValuesShown) return std::nullopt;
  const auto columns = static_cast<size_t>(shape.back());
  shape.pop_back();
  return columns <= kMostValuesShown ? std::optional<Table>({shape, columns}) : std::nullopt;
}

struct Peak {
  size_t row;
  Shape index;  // of the row
  double value;
};

// The first highest row of each column, where the tensor is a table of floats between 0 and 1.
std::vector<Peak> find_peaks(const Tensor& tensor, const std::vector<double>& values) {
  const std::optional<Table> table = as_table(tensor);
  const auto is_score = [](double value) { return value >= 0 && value <= 1; };
  if (!table || !is_float(tensor.dtype()) || !std::ranges::all_of(values, is_score)) return {};
  std::vector<Peak> peaks(table->columns, {0, table->rows, -1});
  for (size_t i = 0; i < values.size(); ++i) {
    if (Peak& peak = peaks[i % table->columns]; values[i] > peak.value) {
      peak.row = i / table->columns;
      peak.value = values[i];
    }
  }
  for (Peak& peak : peaks) {
    auto rest = static_cast<int64_t>(peak.row);
    for (size_t axis = peak.index.size(); axis-- > 0; rest /= table->rows[axis]) {
      peak.index[axis] = rest % table->rows[axis];
    }
  }
  return peaks;
}

// A row of another output.
struct Companion {
  const NamedTensor* output;
  size_t first;
  size_t count;
};

std::vector<Companion> find_companions(const NamedTensor& scores, size_t row, const std::vector<NamedTensor>& outputs) {
  std::vector<Companion> companions;
  for (const NamedTensor& other : outputs) {
    const std::optional<Table> table = as_table(other.tensor);
    if (&other != &scores && table && table->rows == as_table(scores.tensor)->rows) {
      companions.push_back({&other, row * table->columns, table->columns});
    }
  }
  return companions;
}

std::string values_text(const Tensor& tensor, size_t first, size_t count) {
  std::vector<std::string> texts;
  for (size_t i = first; i < first + count; ++i) texts.push_back(element_text(tensor, i));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

Json values_json(const Tensor& tensor, size_t first, size_t count) {
  const auto* start = static_cast<const std::byte*>(tensor.data()) + first * dtype_size(tensor.dtype());
  const Tensor part = Tensor::wrap(tensor.dtype(), {static_cast<int64_t>(count)}, start);
  if (is_float(part.dtype())) return to_doubles(part);
  return Json::parse(values_text(part, 0, count));  // a double cannot hold every integer
}

}  // namespace

void print_summaries(const std::vector<NamedTensor>& outputs) {
  for (const NamedTensor& output : outputs) {
    const auto& [name, tensor] = output;
    fmt::print("output {}: {}", printable(name), type_text(tensor));
    if (tensor.size() <= kMostValuesShown) {
      fmt::print(" = {}\n", values_text(tensor, 0, tensor.size()));
      continue;
    }
    const std::vector<double> values = to_doubles(tensor);
    const auto [min, max, mean, nans] = measure(values);
    fmt::print("  min {:.5g}  max {:.5g}  mean {:.5g}{}\n", min, max, mean, nans ? fmt::format("  NaNs {}", nans) : "");
    for (size_t column = 0; const Peak& peak : find_peaks(tensor, values)) {
      fmt::print("  column {} peaks at {:.6g} in row [{}]", column++, peak.value, fmt::join(peak.index, ", "));
      std::string_view link = ", where";
      for (const auto& [other, first, count] : find_companions(output, peak.row, outputs)) {
        fmt::print("{} {} = {}", std::exchange(link, ","), printable(other->name),
                   values_text(other->tensor, first, count));
      }
      fmt::print("\n");
    }
  }
}

Json describe_summaries(const std::vector<NamedTensor>& outputs) {
  Json described = Json::array();
  for (const NamedTensor& output : outputs) {
    const auto& [name, tensor] = output;
    const std::vector<double> values = to_doubles(tensor);
    const auto [min, max, mean, nans] = measure(values);
    Json& entry = described.emplace_back(describe(name, tensor));
    entry.update({{"min", min}, {"max", max}, {"mean", mean}, {"nans", nans}});
    if (values.size() <= kMostValuesShown) entry["values"] = values_json(tensor, 0, values.size());
    for (const Peak& peak : find_peaks(tensor, values)) {
      Json beside = Json::object();
      for (const auto& [other, first, count] : find_companions(output, peak.row, outputs)) {
        beside[other->name] = values_json(other->tensor, first, count);
      }
      entry["peaks"].push_back({{"value", peak.value}, {"row", peak.index}, {"beside", beside}});
    }
  }
  return described;
}

}  // namespace stretto::cli
