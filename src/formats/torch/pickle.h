// Reads the pickles inside PyTorch's archives as plain data. Nothing that they name is ever looked up or run.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "formats/torch/storage.h"
#include "formats/zip.h"

namespace stretto::torch {

/// One Python value. In a damaged file a container may hold itself, so whoever descends must limit the depth.
struct Pickled {
  enum class Kind {
    kNone,
    kBool,     ///< `integer`.
    kInt,      ///< `integer`.
    kFloat,    ///< `real`.
    kString,   ///< `text`. Bytes too.
    kTuple,    ///< `items`.
    kList,     ///< `items`.
    kDict,     ///< `items`: keys and values in turn. An OrderedDict too.
    kGlobal,   ///< A class or function, named by `text`: "torch.FloatStorage".
    kObject,   ///< What the class or function `text` would make of the arguments `items`, and then of `state`.
    kStorage,  ///< `tensor`, without a shape.
    kTensor,   ///< `tensor`. A Parameter too.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<const Pickled*> items;
  const Pickled* state = nullptr;
  std::shared_ptr<const StoredTensor> tensor;
};

/// Owns the values of one pickle. A tensor that no `Tensor` can hold (complex, quantised, sparse) stays an object.
class Pickle {
 public:
  /// Reads `NAME.pkl`, whose storages lie in `NAME/`. `archive` is seen from the folder that holds both.
  Pickle(const ZipArchive& archive, const std::string& name);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }

 private:
  std::deque<Pickled> values_;
  const Pickled* root_;
};

}  // namespace stretto::torch
