// How the command writes names, types and reports.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <stretto/stretto.hpp>
#include <string>
#include <string_view>

namespace stretto::cli {

using Json = nlohmann::ordered_json;

// The text with everything that could steer a terminal, and every byte that is not UTF-8, written as \xNN.
std::string printable(std::string_view text);
// The same, but keeping line breaks.
std::string printable_lines(std::string_view text);

// Such as "float32 [1, 3, 224, 224]".
std::string type_text(const Tensor& tensor);
std::string type_text(const Port& port);

// The name, dtype and shape, as the start of a report's entry.
Json describe(const std::string& name, const Tensor& tensor);
void print_json(const Json& report);
// Writes one of a report's forms to a file, as `printable_lines` has it.
void save_report(const Report& report, ReportFormat format, const std::string& path);
// To standard error.
void print_warnings(const Engine& engine);

}  // namespace stretto::cli
