#include "ir/detection_geometry.h"

#include <array>
#include <cmath>
#include <vector>

namespace stretto {
namespace {

// ---- Priors ----

/// One of the two axes of a head, in the image's pixels.
struct Ruler {
  int64_t cells;
  float extent;
  float step;

  Ruler(const op::PriorBoxes& head, size_t axis)
      : cells(head.map[axis].value()),
        extent(static_cast<float>(head.image[axis].value())),
        step(head.steps.empty() ? extent / static_cast<float>(cells) : head.steps[axis]) {}
};

/// The two edges of a prior along one axis, as fractions of the image.
std::array<float, 2> edges(const Ruler& ruler, float center, float size, op::PriorClip clip) {
  const float low = (center - (size / 2)) / ruler.extent;
  const float high = (center + (size / 2)) / ruler.extent;
  switch (clip) {
    case op::PriorClip::kOutward: return {std::max(low, 0.0F), std::min(high, 1.0F)};
    case op::PriorClip::kAll: return {std::clamp(low, 0.0F, 1.0F), std::clamp(high, 0.0F, 1.0F)};
    case op::PriorClip::kNone: break;
  }
  return {low, high};
}

/// Returns the end of what it wrote.
float* write_boxes(const op::PriorBoxes& head, float* out) {
  const Ruler down(head, 0);
  const Ruler across(head, 1);
  const float side = std::trunc((down.step + across.step) / 2);
  const auto center = [&](const Ruler& ruler, int64_t cell, int64_t density, int64_t place) {
    const float spacing = std::trunc(side / static_cast<float>(density));
    return ((static_cast<float>(cell) + head.offset) * ruler.step) + ((spacing - side) / 2) +
           (static_cast<float>(place) * spacing);
  };
  for (int64_t y = 0; y < down.cells && across.cells > 0; ++y) {
    for (int64_t x = 0; x < across.cells; ++x) {
      for (const op::Prior& prior : head.priors) {
        const auto [x1, x2] = edges(across, center(across, x, prior.density, prior.column), prior.width, head.clip);
        const auto [y1, y2] = edges(down, center(down, y, prior.density, prior.row), prior.height, head.clip);
        for (const float edge : {x1, y1, x2, y2}) *out++ = edge;
      }
    }
  }
  return out;
}

// ---- Polygons ----

struct Point {
  double x;
  double y;
};

using Polygon = std::vector<Point>;

Polygon to_polygon(std::span<const float> corners) {
  Polygon polygon;
  for (size_t i = 0; i < corners.size(); i += 2) polygon.push_back({corners[i], corners[i + 1]});
  return polygon;
}

/// Twice the area of the triangle, negative if it runs clockwise.
double turn(const Point& a, const Point& b, const Point& c) {
  return ((b.x - a.x) * (c.y - a.y)) - ((b.y - a.y) * (c.x - a.x));
}

double signed_area(const Polygon& polygon) {
  double twice = 0;
  for (size_t i = 2; i < polygon.size(); ++i) twice += turn(polygon[0], polygon[i - 1], polygon[i]);
  return twice / 2;
}

/// The part that lies to the left of the line from `a` to `b`. Its pieces may be joined by edges of no area.
Polygon left_of(const Polygon& polygon, const Point& a, const Point& b) {
  Polygon part;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Point& from = polygon[i];
    const Point& to = polygon[(i + 1) % polygon.size()];
    const double before = turn(a, b, from);
    const double after = turn(a, b, to);
    if (before >= 0) part.push_back(from);
    if ((before < 0) != (after < 0)) {
      const double share = before / (before - after);
      part.push_back({from.x + (share * (to.x - from.x)), from.y + (share * (to.y - from.y))});
    }
  }
  return part;
}

/// A polygon is the signed sum of the triangles that fan out from a corner, and those are convex enough to cut with.
double shared_area(const Polygon& subject, const Polygon& fan) {
  double total = 0;
  for (size_t i = 2; i < fan.size(); ++i) {
    const double sense = turn(fan[0], fan[i - 1], fan[i]);
    if (sense == 0) continue;
    const Point& second = fan[sense > 0 ? i - 1 : i];
    const Point& third = fan[sense > 0 ? i : i - 1];
    const double area = signed_area(left_of(left_of(left_of(subject, fan[0], second), second, third), third, fan[0]));
    total += sense > 0 ? area : -area;
  }
  return std::abs(total);
}

}  // namespace

Dim count_priors(std::span<const op::PriorBoxes> heads) {
  Dim count = 0;
  for (const op::PriorBoxes& head : heads) count = count + product(head.map) * std::ssize(head.priors);
  return count;
}

PriorTable make_priors(std::span<const op::PriorBoxes> heads) {
  const Ints shape{count_priors(heads).value(), 4};
  PriorTable table{Tensor(DType::kF32, shape), Tensor(DType::kF32, shape)};
  auto* boxes = reinterpret_cast<float*>(table.boxes.mutable_bytes());
  auto* variances = reinterpret_cast<float*>(table.variances.mutable_bytes());
  for (const op::PriorBoxes& head : heads) {
    for (const float* end = write_boxes(head, boxes); boxes != end; boxes += 4) {
      variances = std::copy_n(head.variances.data(), 4, variances);
    }
  }
  return table;
}

float polygon_overlap(std::span<const float> a, std::span<const float> b) {
  const Polygon first = to_polygon(a);
  const Polygon second = to_polygon(b);
  const double first_area = std::abs(signed_area(first));
  const double second_area = std::abs(signed_area(second));
  if (first_area == 0 || second_area == 0) return 0;
  const double shared = shared_area(first, second);
  return static_cast<float>(shared / (first_area + second_area - shared));
}

}  // namespace stretto
