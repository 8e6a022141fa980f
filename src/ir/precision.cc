#include "ir/precision.h"

#include "ir/graph.h"

namespace stretto {
namespace {

// More than the first layer of a network for grey pictures has.
constexpr int64_t kMinFilterBankTaps = 64;

/// Long filters over one signal, as in a spectrogram. Rounding would leak the loud bands into the quiet ones.
bool is_filter_bank(const Node& node) {
  const auto* conv = node.as<op::Conv>();
  return conv != nullptr && node.input(kData)->size(-1) == 1 && product(conv->window.kernel) >= kMinFilterBankTaps;
}

}  // namespace

bool stays_f32(const Node& node, const LayerSet& keep_f32) { return is_filter_bank(node) || keep_f32.contains(node); }

}  // namespace stretto
