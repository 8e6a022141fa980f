// How the command writes names, types and reports.
#include "cli/text.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "cli/failure.h"
#include "cli/files/bytes.h"

namespace stretto::cli {
namespace {

bool is_safe(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return !control && !reorders && !surrogate && code <= 0x10ffff;
}

// The length of the well-formed, harmless character that starts the text, or 0.
size_t safe_length(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return is_safe(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  return code >= kLeastOfLength[length] && is_safe(code) ? length : 0;
}

std::string escape(std::string_view text, bool keep_lines) {
  std::string escaped;
  while (!text.empty()) {
    const size_t length = keep_lines && text.front() == '\n' ? 1 : safe_length(text);
    escaped += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

}  // namespace

std::string printable(std::string_view text) { return escape(text, false); }

std::string printable_lines(std::string_view text) { return escape(text, true); }

std::string type_text(const Tensor& tensor) {
  return fmt::format("{} [{}]", dtype_name(tensor.dtype()), fmt::join(tensor.shape(), ", "));
}

std::string type_text(const Port& port) {
  const std::string dtype = port.typed ? dtype_name(port.dtype) : "a tensor";
  if (!port.shape) return dtype + " of unknown rank";
  std::vector<std::string> sizes;
  for (const Dimension& axis : *port.shape) sizes.push_back(axis.is_free() ? axis.name : std::to_string(axis.size));
  return fmt::format("{} [{}]", dtype, fmt::join(sizes, ", "));
}

Json describe(const std::string& name, const Tensor& tensor) {
  return {{"name", name}, {"dtype", dtype_name(tensor.dtype())}, {"shape", tensor.shape()}};
}

void print_json(const Json& report) {
  fmt::print("{}\n", report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void save_report(const Report& report, ReportFormat format, const std::string& path) {
  const std::string text = printable_lines(report.text(format));
  concerning(path, [&] { write_file(path, text); });
}

void print_warnings(const Engine& engine) {
  for (const std::string& warning : engine.warnings()) {
    fmt::print(stderr, "stretto: warning: {}\n", printable_lines(warning));
  }
}

}  // namespace stretto::cli
