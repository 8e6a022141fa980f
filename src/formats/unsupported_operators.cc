#include "formats/unsupported_operators.h"

#include <algorithm>

#include "base/text.h"

namespace stretto {
namespace {

/// Removes the text up to and including the first `separator`, or all of it, and gives what came before that.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
  return taken;
}

}  // namespace

Error refuse_operators(const MissingOperators& missing, std::string_view advice) {
  std::string list;
  for (const auto& [kind, count] : missing) {
    list += (list.empty() ? "" : ", ") + escape(kind);
    if (count > 0) list += fmt::format(" ({})", plural(count, "node"));
  }
  return unsupported("the model uses {}: {}{}{}", plural(std::ssize(missing), "unsupported operator"), list,
                     advice.empty() ? "" : "; ", advice);
}

std::vector<std::string> refused_operators(const Error& error) {
  if (error.kind() != ErrorKind::kUnsupported) return {};
  std::string_view rest = error.what();
  take_until(rest, "the model uses ");
  if (take_until(rest, ": ").find(" unsupported operator") == std::string_view::npos) return {};
  std::vector<std::string> names;
  for (std::string_view list = take_until(rest, "; "); !list.empty();) {
    std::string_view entry = take_until(list, ", ");
    names.emplace_back(take_until(entry, " "));
  }
  return names;
}

}  // namespace stretto
