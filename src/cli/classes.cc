// Ranks a classifier's output and names its classes from a file of labels.
#include "cli/classes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/elements.h"
#include "cli/failure.h"

namespace stretto::cli {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t";
  const size_t first = text.find_first_not_of(kBlanks);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string> parse_labels(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr char kDosEndOfFile = '\x1a';
  if (text.find('\0') != std::string_view::npos) fail("it is not UTF-8 text; save it as UTF-8, with one label a line");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.ends_with(kDosEndOfFile)) text.remove_suffix(1);

  std::vector<std::string> labels;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    labels.emplace_back(trim(line));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) fail("it holds no labels");
  return labels;
}

// The last size, passing over those of 1 that a final pooling leaves.
size_t class_count(const Tensor& tensor) {
  Shape shape = tensor.shape();
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape.empty() ? 1 : static_cast<size_t>(shape.back());
}

std::vector<double> softmax(std::span<const double> logits) {
  const double highest = std::ranges::max(logits);
  std::vector<double> shares;
  for (const double logit : logits) shares.push_back(logit == highest ? 1 : std::exp(logit - highest));
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share /= total;
  return shares;
}

std::vector<RankedClass> rank_row(std::span<const double> values, bool apply_softmax,
                                  const std::vector<std::string>& labels, size_t top) {
  const std::vector<double> shares = apply_softmax ? softmax(values) : std::vector(values.begin(), values.end());
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return values[i]; });
  order.resize(std::min(top, order.size()));
  std::vector<RankedClass> ranked;
  for (const size_t i : order) ranked.push_back({i, labels[i], shares[i], values[i]});
  return ranked;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  return concerning(path, [&] { return parse_labels(read_file(path)); });
}

Ranking rank_classes(const std::vector<NamedTensor>& outputs, const std::vector<std::string>& labels, size_t top) {
  const auto output = std::ranges::find(outputs, labels.size(), [](const auto& o) { return class_count(o.tensor); });
  if (output == outputs.end()) {
    std::vector<std::string> types;
    for (const auto& [name, tensor] : outputs) types.push_back(fmt::format("\"{}\" is {}", name, type_text(tensor)));
    fail("--labels has {} lines, but no output has as many classes: {}", labels.size(), fmt::join(types, ", "));
  }
  const std::vector<double> values = to_doubles(output->tensor);
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    fail("output \"{}\" holds NaN, so its classes have no order", output->name);
  }
  Ranking ranking{*output, std::ranges::any_of(values, [](double value) { return value < 0 || value > 1; }), {}};
  for (size_t first = 0; first < values.size(); first += labels.size()) {
    const std::span<const double> row(&values[first], labels.size());
    ranking.rows.push_back(rank_row(row, ranking.softmax_applied, labels, top));
  }
  return ranking;
}

void print_ranking(const Ranking& ranking) {
  fmt::print("output {}: {}{}\n", printable(ranking.output.name), type_text(ranking.output.tensor),
             ranking.softmax_applied ? ", shown after softmax" : "");
  for (size_t row = 0; row < ranking.rows.size(); ++row) {
    if (ranking.rows.size() > 1) fmt::print("row {}\n", row);
    for (const RankedClass& ranked : ranking.rows[row]) {
      fmt::print("  {:6.2f}%  {} (class {})\n", 100 * ranked.probability, printable(ranked.label), ranked.index);
    }
  }
}

Json describe_ranking(const Ranking& ranking) {
  Json rows = Json::array();
  for (const std::vector<RankedClass>& row : ranking.rows) {
    Json& classes = rows.emplace_back(Json::array());
    for (const auto& [index, label, probability, value] : row) {
      classes.push_back({{"index", index}, {"label", label}, {"probability", probability}, {"value", value}});
    }
  }
  return {{"output", ranking.output.name}, {"softmax_applied", ranking.softmax_applied}, {"rows", rows}};
}

}  // namespace stretto::cli
