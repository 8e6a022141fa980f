// Draws a disc, and has the demo's model classify it. CMakeLists.txt builds it.
#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <stretto/stretto.hpp>
#include <vector>

namespace {

constexpr int kSide = 32;
constexpr std::array kLabels{"circle", "triangle", "square", "star", "cross", "heart", "crescent"};

std::vector<float> draw_disc() {
  std::vector<float> pixels;
  for (int channel = 0; channel < 3; ++channel) {
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) pixels.push_back(std::hypot(x - 15.5, y - 15.5) < 11 ? 1 : 0);
    }
  }
  return pixels;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: embed MODEL\n";
    return 2;
  }
  try {
    const auto engine = stretto::Engine::load(argv[1], {.threads = 1});
    std::vector<float> pixels = draw_disc();
    const auto outputs = engine.run({{"image", stretto::Tensor::wrap(pixels, {1, 3, kSide, kSide})}});
    const std::span<float> logits = outputs[0].values<float>();
    std::cout << kLabels.at(std::ranges::max_element(logits) - logits.begin()) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
