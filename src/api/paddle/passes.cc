// A config's list of passes, which are Stretto's rules.
#include <algorithm>
#include <array>

#include "api/paddle/arrays.h"
#include "api/paddle/config.h"
#include "api/paddle/failures.h"

namespace stretto::paddle_c {
namespace {

/// Those of Paddle's passes whose work one rule does.
constexpr auto kCounterparts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"constant_folding_pass", "fold-constants"},
    {"conv_bn_fuse_pass", "fold-scale"},
    {"conv2d_bn_fuse_pass", "fold-scale"},
    {"conv_activation_mkldnn_fuse_pass", "fuse-activation"},
    {"conv_elementwise_add_mkldnn_fuse_pass", "fuse-residual"},
    {"layer_norm_fuse_pass", "fuse-layer-norm"},
    {"multihead_matmul_fuse_pass_v2", "fuse-attention"},
    {"silu_fuse_pass", "fuse-silu"},
});

/// Empty for a pass that Stretto lacks.
std::string rule_for(std::string_view pass) {
  for (const auto& [theirs, ours] : kCounterparts) {
    if (pass == theirs) return std::string(ours);
  }
  return std::ranges::count(rules(), pass) > 0 ? std::string(pass) : "";
}

void add_pass(PD_Config* config, size_t index, const char* pass) {
  const std::string rule = rule_for(required(pass, "the pass"));
  std::erase(required(config, "the config")->deleted_rules, rule);
  if (rule.empty()) config->added_passes.emplace_back(index, pass);
}

}  // namespace
}  // namespace stretto::paddle_c

using namespace stretto::paddle_c;  // NOLINT(google-build-using-namespace): the C functions cannot be inside it.

PD_OneDimArrayCstr* PD_ConfigAllPasses(PD_Config* config) {
  return guarded([&] {
    std::vector<std::string> passes = stretto::rules();
    for (const std::string& rule : required(config, "the config")->deleted_rules) std::erase(passes, rule);
    for (const auto& [index, pass] : config->added_passes) {
      passes.insert(passes.begin() + static_cast<ptrdiff_t>(std::min(index, passes.size())), pass);
    }
    return make_array(&PD_OneDimArrayCstr::data, passes, copy_text);
  });
}

// As in Paddle, it is no error to delete a pass that is not there.
void PD_ConfigDeletePass(PD_Config* config, const char* pass) {
  guarded([&] {
    const std::string rule = rule_for(required(pass, "the pass"));
    std::vector<std::string>& deleted = required(config, "the config")->deleted_rules;
    if (!rule.empty() && std::ranges::count(deleted, rule) == 0) deleted.push_back(rule);
    std::erase_if(config->added_passes, [&](const auto& added) { return added.second == pass; });
  });
}

void PD_ConfigInsertPass(PD_Config* config, size_t index, const char* pass) {
  guarded([&] { add_pass(config, index, pass); });
}

void PD_ConfigAppendPass(PD_Config* config, const char* pass) {
  guarded([&] { add_pass(config, SIZE_MAX, pass); });
}
