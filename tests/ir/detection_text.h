// The post-processing of an SSD, in text form.
#pragma once

#include <fmt/core.h>

#include <string>

namespace stretto::test {

/// Head i has a map of (H + i) x W cells, with two priors each.
struct SsdText {
  int heads = 1;

  static constexpr const char* kSuppression = "suppression={threshold=0.45, class_limit=40, image_limit=30}";

  std::string boxes() const { return fmt::format("{}*H*W + {}*W", 2 * heads, heads * (heads - 1)); }

  /// `map` only lends the sizes their symbols.
  std::string inputs() const {
    return fmt::format("map: f32[N, H, W], deltas: f32[N, {0}, 4], scores: f32[N, {0}, 3]", boxes());
  }

  static std::string head(int i) {
    return fmt::format(
        "map=[H + {}, W], image=[300, 200], priors=[{{width={}, height=30}}, {{width=25, height=50}}], "
        "variances=[0.1, 0.1, 0.2, 0.{}]",
        i, 20 + (10 * i), i + 1);
  }

  /// Defines `priors` and `variances`.
  std::string priors() const {
    std::string text;
    std::string parts[2];
    for (int i = 0; i < heads; ++i) {
      text += fmt::format("p{0}, v{0} = prior_boxes({1})\n", i, head(i));
      for (const int output : {0, 1}) {
        parts[output] += fmt::format("reshape(reshape({0}{1}, shape=[H + {1}, W, 2, 4]), shape=[2*H*W + 2*{1}*W, 4]), ",
                                     "pv"[output], i);
      }
    }
    return text + fmt::format("priors = concat({}axis=0)\nvariances = concat({}axis=0)\n", parts[0], parts[1]);
  }

  static std::string outputs(const std::string& call) {
    return fmt::format("r, o, c = {}\noutput rows = r\noutput origins = o\noutput counts = c\n", call);
  }

  std::string unfused() const {
    return priors() + "boxes = decode_boxes(deltas, priors, variances)\n" +
           outputs(fmt::format("multiclass_nms(boxes, transpose(scores, order=[0, 2, 1]), "
                               "filter={{threshold=0.5, background=0}}, {})",
                               kSuppression));
  }

  std::string fused() const {
    std::string list;
    for (int i = 0; i < heads; ++i) list += fmt::format("{}prior_boxes({})", i > 0 ? ", " : "", head(i));
    return outputs(fmt::format(
        "detection_output(deltas, scores, filter={{threshold=0.5, background=0, classes_last=1}}, {}, heads=[{}])",
        kSuppression, list));
  }
};

}  // namespace stretto::test
