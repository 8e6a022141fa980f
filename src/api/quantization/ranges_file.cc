#include "api/quantization/ranges_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

namespace stretto::quantization {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "stretto-ranges";
constexpr int kVersion = 1;
constexpr std::string_view kTensorRtMark = "TRT-";

/// The sections that list layers, and those that give layers a number for each input channel.
constexpr std::pair<std::string_view, bool LayerSettings::*> kFlags[] = {
    {"float_layers", &LayerSettings::keep_float}, {"per_token_layers", &LayerSettings::per_token}};
constexpr std::pair<std::string_view, std::vector<float> LayerSettings::*> kLists[] = {
    {"channel_peaks", &LayerSettings::peaks}, {"channel_means", &LayerSettings::means}};

// ---- Writing ----

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string entry(const std::string& name, std::span<const float> numbers) {
  return fmt::format("{}: [{}]", json_string(name), fmt::join(numbers, ", "));
}

std::string section(std::string_view key, std::string_view brackets, const std::vector<std::string>& lines) {
  if (lines.empty()) return fmt::format(",\n  \"{}\": {}", key, brackets);
  return fmt::format(",\n  \"{}\": {}\n    {}\n  {}", key, brackets[0], fmt::join(lines, ",\n    "), brackets[1]);
}

// ---- Reading ----

std::vector<float> numbers_of(const Json& list, std::string_view key, const std::string& name) {
  const auto is_float32 = [](const Json& x) {
    return x.is_number() && std::abs(x.get<double>()) <= std::numeric_limits<float>::max();
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_float32)) {
    throw invalid_argument("in \"{}\", {} must have a list of finite numbers", key, quote(name));
  }
  return list.get<std::vector<float>>();
}

const Json::object_t& entries_of(const Json& section, std::string_view key) {
  if (!section.is_object()) throw invalid_argument("\"{}\" must map names to lists of numbers", key);
  return section.get_ref<const Json::object_t&>();
}

void read_section(const std::string& key, const Json& section, Recipe& recipe) {
  const auto find = [&](const auto& table) {
    const auto* row = std::ranges::find(table, key, [](const auto& pair) { return pair.first; });
    return row != std::end(table) ? row->second : nullptr;
  };
  if (const auto flag = find(kFlags)) {
    if (!section.is_array() || !std::ranges::all_of(section, &Json::is_string)) {
      throw invalid_argument("\"{}\" must be a list of layers' names", key);
    }
    for (const Json& name : section) recipe.layers[name.get<std::string>()].*flag = true;
  } else if (const auto list = find(kLists)) {
    for (const auto& [name, numbers] : entries_of(section, key)) {
      LayerSettings& layer = recipe.layers[name];
      layer.*list = numbers_of(numbers, key, name);
      if (std::ranges::any_of(layer.peaks, [](float peak) { return peak < 0; })) {
        throw invalid_argument("in \"{}\", {} has a negative magnitude", key, quote(name));
      }
    }
  } else if (key == "ranges") {
    for (const auto& [name, numbers] : entries_of(section, key)) {
      const std::vector<float> ends = numbers_of(numbers, key, name);
      if (ends.size() != 2 || ends[0] > ends[1])
        throw invalid_argument("the range of {} must be [low, high]", quote(name));
      recipe.ranges[name] = {ends[0], ends[1]};
    }
  } else if (key != "format" && key != "version") {
    throw invalid_argument("{} is not a section of a file of ranges", quote(key));
  }
}

Json parse_json(std::string_view text) {
  // The parser would keep only the last of two entries of one name, and so might drop an edit.
  std::vector<std::set<std::string>> keys;
  const auto refuse_repeats = [&](int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      throw invalid_argument("it has two entries for {}", quote(parsed.get<std::string>()));
    }
    return true;
  };
  try {
    return Json::parse(text, refuse_repeats, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();  // It starts with a code in brackets.
    throw invalid_argument("it is not valid JSON: {}", escape(reason.substr(reason.find(' ') + 1)));
  }
}

Recipe parse_own(std::string_view text) {
  Json file = parse_json(text);
  if (!file.is_object() || file["format"] != kFormat)
    throw invalid_argument(R"(it is JSON, but lacks "format": "{}")", kFormat);
  const Json& version = file["version"];
  if (!version.is_number_unsigned() || version == 0) throw invalid_argument("its \"version\" must be 1 or more");
  if (version > kVersion) {
    throw unsupported("it has version {}, and this release reads up to {}", version.get<uint64_t>(), kVersion);
  }
  Recipe recipe;
  for (const auto& [key, section] : file.get_ref<const Json::object_t&>()) read_section(key, section, recipe);
  return recipe;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace(" \t\r\n\0", 5);
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

/// Removes the first line with its end, which may be of any kind.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

/// After a line such as "TRT-8601-EntropyCalibration2", each is "NAME: 3c010a14". The digits are the bits of a float,
/// the size of one of 127 steps on either side of 0. A name may contain colons.
Recipe parse_tensorrt(std::string_view text) {
  take_line(text);
  Recipe recipe;
  for (int64_t number = 2; !text.empty(); ++number) {
    const std::string_view line = trimmed(take_line(text));
    if (line.empty()) continue;
    const size_t colon = line.rfind(':');
    const std::string_view digits = trimmed(line.substr(colon + 1));
    uint32_t bits = 0;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16);
    const float extent = 127 * std::bit_cast<float>(bits);
    // Leading zeros are left out, but only a scale of 0 has any.
    if (colon == std::string_view::npos || error != std::errc() || stop != digits.data() + digits.size() ||
        (digits.size() != 8 && bits != 0) || extent < 0) {
      throw invalid_argument("line {} is not a name, a colon and a scale in 8 hexadecimal digits", number);
    }
    // TensorRT writes an infinite scale for a value that overflowed, such as a mask.
    if (std::isfinite(extent)) recipe.ranges[std::string(line.substr(0, colon))] = {-extent, extent};
  }
  if (recipe.ranges.empty()) throw invalid_argument("this calibration cache of TensorRT's holds no scales");
  return recipe;
}

}  // namespace

std::string to_text(const Recipe& recipe) {
  std::string text = fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {}", kFormat, kVersion);
  std::vector<std::string> lines;
  for (const auto& [key, flag] : kFlags) {
    for (const auto& [name, layer] : recipe.layers) {
      if (layer.*flag) lines.push_back(json_string(name));
    }
    text += section(key, "[]", std::exchange(lines, {}));
  }
  for (const auto& [name, range] : recipe.ranges) lines.push_back(entry(name, std::array{range.low, range.high}));
  text += section("ranges", "{}", std::exchange(lines, {}));
  for (const auto& [key, list] : kLists) {
    for (const auto& [name, layer] : recipe.layers) {
      if (!(layer.*list).empty()) lines.push_back(entry(name, layer.*list));
    }
    text += section(key, "{}", std::exchange(lines, {}));
  }
  return text + "\n}\n";
}

Recipe parse_ranges(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // Some editors put a byte-order mark in front.
  const std::string_view content = trimmed(text);
  if (content.starts_with(kTensorRtMark)) return parse_tensorrt(content);
  if (content.starts_with('{') || content.starts_with("//") || content.starts_with("/*")) return parse_own(text);
  if (content.empty()) throw invalid_argument("the file is empty");
  throw invalid_argument(
      "it is neither a file of ranges that a calibration saved, nor a calibration cache of TensorRT's");
}

Recipe read_ranges(const std::string& path) {
  try {
    const Blob content = Blob::map_file(path);
    return parse_ranges({reinterpret_cast<const char*>(content.bytes().data()), content.size()});
  } catch (const Error& error) {
    // The fault lies with an option, not with the model.
    const ErrorKind kind = error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kInvalidArgument : error.kind();
    throw Error(kind, error.what()).within(escape(path));
  }
}

void write_ranges(const Recipe& recipe, const std::string& path) {
  if (!(std::ofstream(path) << to_text(recipe) << std::flush)) {
    throw invalid_argument("cannot write the ranges to {}", quote(path));
  }
}

}  // namespace stretto::quantization
