// Places the boxes of a graph in rows, top to bottom, and leads its edges around them.
#pragma once

#include <set>
#include <span>
#include <vector>

namespace stretto {

struct Layout {
  static constexpr double kBoxWidth = 200;
  static constexpr double kBoxHeight = 38;

  struct Point {
    double x;
    double y;
  };

  std::vector<Point> boxes;  ///< Their centres.
  /// Each leads downwards from its first point to its last. Edges from one box share their way as far as they can.
  std::vector<std::vector<Point>> lines;
  double left = 0;
  double right = 0;
  double bottom = 0;
};

/// `sources[i]` are the boxes that feed box i, all of them earlier.
Layout lay_out(std::span<const std::set<size_t>> sources);

}  // namespace stretto
