#include "cli/made_up.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "cli/elements.h"
#include "cli/failure.h"

namespace stretto::cli {
namespace {

// A free size follows an earlier input with an axis of the same name. Otherwise only a batch has an obvious value.
Shape choose_shape(const Port& port, const std::map<std::string, int64_t>& known_sizes) {
  Shape shape;
  for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>())) {
    const auto known = known_sizes.find(axis.name);
    shape.push_back(!axis.is_free() ? axis.size : known != known_sizes.end() ? known->second : shape.empty() ? 1 : -1);
  }
  if (!port.shape || std::ranges::count(shape, -1) > 0) {
    fail_usage("input \"{}\" is {}: give its sizes, as in --shape {}=1x128, or a file", port.name, type_text(port),
               port.name);
  }
  return shape;
}

// Integers are 0 or 1, which index any table of tokens or types. Masks, flags and single counts are 1, to hide nothing.
Feed make_up(const Port& port, const Shape& shape, std::mt19937& random) {
  const auto feed = [&](std::string_view kind, const std::function<double(size_t)>& value_at) {
    return Feed{port.name, generate(port.dtype, shape, value_at), std::string(kind)};
  };
  if (port.dtype == DType::kBool || port.name.find("mask") != std::string::npos ||
      (is_integer(port.dtype) && element_count(shape) == 1)) {
    return feed("ones", [](size_t) { return 1; });
  }
  if (is_float(port.dtype))
    return feed("random numbers in -1..1", [&](size_t) { return std::ldexp(random(), -31) - 1; });
  if (port.dtype == DType::kUInt8) return feed("random bytes", [&](size_t) { return random() % 256; });
  return feed("random 0s and 1s", [&](size_t) { return random() % 2; });
}

}  // namespace

std::vector<Feed> complete_feeds(std::vector<Feed> feeds, const std::vector<Port>& ports, unsigned seed) {
  std::map<std::string, int64_t> known_sizes;
  const auto learn_sizes = [&](const Feed& feed) {
    const auto& axes = std::ranges::find(ports, feed.name, &Port::name)->shape;
    const Shape shape = feed.tensor.shape();
    for (size_t i = 0; axes && i < std::min(axes->size(), shape.size()); ++i) known_sizes[(*axes)[i].name] = shape[i];
  };
  std::ranges::for_each(feeds, learn_sizes);
  std::mt19937 random(seed);
  for (const Port& port : ports) {
    if (std::ranges::find(feeds, port.name, &Feed::name) != feeds.end()) continue;
    learn_sizes(feeds.emplace_back(make_up(port, choose_shape(port, known_sizes), random)));
  }
  return feeds;
}

}  // namespace stretto::cli
