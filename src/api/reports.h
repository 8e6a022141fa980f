// What all reports share: their forms, and the words for layers and sizes.
#pragma once

#include <string>

#include "api/engine.h"

namespace stretto {

/// In the order of `stretto_report_format`.
enum class ReportFormat { kText, kJson, kDot, kTrace, kHtml };

/// Findings that are made once and written in several forms.
class Report {
 public:
  virtual ~Report() = default;

  /// Refuses a form that it lacks.
  virtual std::string write(ReportFormat format) const = 0;
  virtual bool passed() const { return true; }
};

/// A node, as reports speak of it.
struct LayerName {
  explicit LayerName(const Node& node);

  /// The model's name for it, or failing that its kind.
  const std::string& title() const {
    return !origin.name.empty() ? origin.name : !origin.kind.empty() ? origin.kind : op;
  }

  Origin origin;
  std::string op;         ///< "conv"
  std::string operation;  ///< "conv + bias + relu"
};

/// The operator, and whatever has been fused into it.
std::string operation_name(const Node& node);

/// How a free size is shown to users: a symbol's bare name, or a formula.
std::string size_name(const Dim& size);

/// With a prefix that keeps the number short: "8.18 GFLOP", "602 kB".
std::string with_unit(double amount, std::string_view unit);

}  // namespace stretto
