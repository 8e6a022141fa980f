// Chooses between a library's kernels and their generated twin. None is used before it has agreed with the twin.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "backends/gpu/backend.h"
#include "backends/gpu/problems.h"
#include "backends/gpu/routine.h"

namespace stretto::gpu {

/// What one engine has learnt about the libraries. Safe to use from many threads.
class Libraries {
 public:
  Libraries(Gpu& gpu, const Options& options) : gpu_(gpu), options_(options) {}

  std::vector<std::string> warnings() const;

 private:
  friend class Chooser;

  struct Verdict {
    std::optional<LibraryKernel> kernel;  ///< None for the twin.
    bool trusted = true;                  ///< Whether the library's first choice was right.
  };

  void warn(std::string warning);

  Gpu& gpu_;
  Options options_;
  std::mutex choice_mutex_;
  std::map<std::string, Verdict> verdicts_;  ///< By problem; at most one for each node.
  mutable std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
};

/// The choice for one node. The library's kernels are tried, and timed if that is asked for, at the first sizes that
/// it has any for. At other sizes its first choice runs untried, unless that was wrong the first time.
class Chooser {
 public:
  Chooser(Libraries& libraries, const Node& node, op::Unary activation = {});

  LibraryKernel operator()(const Problem& problem, const LibraryKernel& twin) const;

 private:
  std::vector<LibraryKernel> candidates(const Problem& problem, int count) const;
  LibraryKernel with_rest(const LibraryKernel& head, const Epilogue& rest, const Extents& extents) const;
  Libraries::Verdict judge(const Problem& problem, std::vector<LibraryKernel> kernels, const LibraryKernel& twin) const;

  Libraries* libraries_;
  std::string place_;
  op::Unary activation_;
  int64_t lanes_;
  Routine epilogue_;
  std::shared_ptr<std::optional<bool>> trusted_ = std::make_shared<std::optional<bool>>();
};

}  // namespace stretto::gpu
