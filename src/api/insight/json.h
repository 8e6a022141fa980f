// The JSON that reports are written in.
#pragma once

#include <nlohmann/json.hpp>

#include "api/reports.h"

namespace stretto {

using Json = nlohmann::ordered_json;

/// In ASCII, since a name from a model need not be valid UTF-8, nor safe to show. An indent of -1 gives one line.
inline std::string dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

/// The start of a layer's entry.
inline Json layer_json(const LayerName& layer, std::string_view kernel) {
  return {{"name", layer.origin.name},
          {"type", layer.origin.kind},
          {"operator", layer.op},
          {"operation", layer.operation},
          {"kernel", kernel}};
}

}  // namespace stretto
