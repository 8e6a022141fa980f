#include "runtime/depth_first.h"

#include <algorithm>

namespace stretto {
namespace {

using Layers = std::span<const Linewise* const>;

// A smaller result comes back from the caches for less than the shorter loops would cost.
constexpr int64_t kMinResultBytes = 1 << 20;
// Each thread makes again some lines that its neighbour needs too. That may add this part to the work.
constexpr double kMaxRepeatedWork = 0.04;
// With fewer, the threads would end far apart.
constexpr int64_t kMinLinesPerThread = 6;

double total_cycles(Layers layers) {
  double cycles = 0;
  for (const Linewise* layer : layers) {
    cycles += static_cast<double>(layer->cycles) * static_cast<double>(layer->geometry.lines());
  }
  return cycles;
}

/// The work on both sides of a boundary between two threads.
double repeated_cycles(Layers layers) {
  double cycles = 0;
  double shared_lines = 0;
  for (size_t i = layers.size() - 1; i > 0; --i) {
    const LineGeometry& reader = layers[i]->geometry;
    shared_lines =
        std::max(((shared_lines - 1) * static_cast<double>(reader.stride)) + static_cast<double>(reader.extent), 0.0);
    cycles += shared_lines * static_cast<double>(layers[i - 1]->cycles);
  }
  return cycles;
}

bool divides_well(Layers layers, int threads) {
  return threads == 1 || (layers.back()->geometry.lines() >= kMinLinesPerThread * threads &&
                          repeated_cycles(layers) * (threads - 1) <= kMaxRepeatedWork * total_cycles(layers));
}

/// Where a run must be cut, it is after the smallest result, which costs the least to keep whole.
void add_runs(Layers layers, int threads, std::vector<size_t>& lengths) {
  if (layers.size() == 1 || (layers.size() <= kMaxDepth && divides_well(layers, threads))) {
    return lengths.push_back(layers.size());
  }
  const auto smallest = std::ranges::min_element(layers.first(layers.size() - 1), {}, &Linewise::result_bytes);
  add_runs({layers.begin(), smallest + 1}, threads, lengths);
  add_runs({smallest + 1, layers.end()}, threads, lengths);
}

/// One thread's work. To make a line, it first makes those of the layer before that its window still lacks.
class LineMaker {
 public:
  LineMaker(Layers layers, std::span<const Frame> frames, int thread, LineProgress& progress, bool timed)
      : layers_(layers), frames_(frames), thread_(thread), progress_(progress), timed_(timed) {
    const LineGeometry& first = layers[0]->geometry;
    buffers_[0] = {static_cast<std::byte*>(frames[0].inputs[0]), layers[0]->input_line_bytes,
                   first.images * first.input_height};
    for (size_t i = 0; i < layers.size(); ++i) {
      LineBuffer& result = buffers_[i + 1];
      result = {frames[i].output<std::byte>(), layers[i]->line_bytes, layers[i]->geometry.lines()};
      if (i + 1 == layers.size()) break;
      result.data += thread * window_bytes(*layers[i + 1]);
      result.capacity = layers[i + 1]->geometry.most_read();
    }
  }

  void make_results(int64_t begin, int64_t end) {
    const size_t last = layers_.size() - 1;
    if (begin < progress_.next_line[last]) progress_.next_line = {};  // The windows have moved past what it needs.
    make_lines(last, begin, end);
  }

 private:
  void make_lines(size_t layer, int64_t begin, int64_t end) {
    using Clock = std::chrono::steady_clock;
    const Linewise& lines = *layers_[layer];
    int64_t& line = progress_.next_line[layer];
    for (line = std::max(line, begin); line < end; ++line) {
      if (layer > 0) {
        const auto [first_read, end_read] = lines.geometry.reach(line);
        make_lines(layer - 1, first_read, end_read);
      }
      check_interrupt();
      const Clock::time_point start = timed_ ? Clock::now() : Clock::time_point();
      lines.make(frames_[layer], thread_, line, buffers_[layer], buffers_[layer + 1].at<std::byte>(line));
      if (timed_) progress_.time[layer] += Clock::now() - start;
    }
  }

  Layers layers_;
  std::span<const Frame> frames_;
  int thread_;
  LineProgress& progress_;
  bool timed_;
  std::array<LineBuffer, kMaxDepth + 1> buffers_;  ///< The input, and then each layer's result.
};

}  // namespace

std::vector<size_t> depth_first_runs(Layers layers, int threads) {
  std::vector<size_t> lengths;
  for (size_t begin = 0, end = 1; begin < layers.size(); ++end) {
    // The bound on the length keeps the search for cuts linear.
    const bool goes_on = end < layers.size() && end - begin < 4 * kMaxDepth &&
                         layers[end - 1]->result_bytes() >= kMinResultBytes && !layers[end]->prepare;
    if (goes_on) continue;
    add_runs(layers.subspan(begin, end - begin), threads, lengths);
    begin = end;
  }
  return lengths;
}

int64_t window_bytes(const Linewise& layer) {
  return round_up(layer.input_line_bytes * layer.geometry.most_read(), kAlignment);
}

void run_depth_first(Layers layers, std::span<const Frame> frames, std::span<LineProgress> progress, bool timed) {
  if (layers[0]->prepare) layers[0]->prepare(frames[0]);
  std::ranges::fill(progress, LineProgress{});
  const int64_t lines = layers.back()->geometry.lines();
  const auto cycles = static_cast<int64_t>(total_cycles(layers) / static_cast<double>(lines));
  frames[0].team.for_ranges(lines, cycles, [&](int64_t begin, int64_t end, int thread) {
    LineMaker(layers, frames, thread, progress[thread], timed).make_results(begin, end);
  });
}

}  // namespace stretto
