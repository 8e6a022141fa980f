// The table of formats. A new format is one folder, and one line here.
#include "formats/model.h"

#include <array>

#include "base/error.h"
#include "formats/engine_file/engine_file.h"
#include "formats/foreign.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"
#include "formats/paddle/paddle.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/torch/torch.h"

namespace stretto {
namespace {

struct Format {
  /// Also true of a damaged file whose start is intact, so that `open` can say what is wrong with it.
  bool (*recognizes)(const Blob& content);
  std::unique_ptr<Model> (*open)(const Blob& content, const std::string& path, const ImportOptions& options);
  bool has_signatures = false;
  bool has_params = false;
};

constexpr std::array kFormats{
    Format{engine_file::recognizes, engine_file::open},
    Format{torch::recognizes, torch::open},
    Format{.recognizes = paddle::recognizes, .open = paddle::open, .has_params = true},
    Format{keras::recognizes, keras::open},
    Format{tensorflow::recognizes, tensorflow::open, true},
    Format{onnx::recognizes, onnx::open},
};

}  // namespace

std::unique_ptr<Model> open_model(const Blob& content, const std::string& path, const ImportOptions& options) {
  if (holds_only_weights(content)) throw explain_foreign_file(content, path);
  for (const Format& format : kFormats) {
    if (!format.recognizes(content)) continue;
    if (!options.signature.empty() && !format.has_signatures) {
      throw invalid_argument("a signature is given, but only a TensorFlow SavedModel has signatures");
    }
    if ((!options.params.empty() || options.params_content) && !format.has_params) {
      throw invalid_argument("params are given, but only a Paddle program has its parameters apart from it");
    }
    return format.open(content, path, options);
  }
  throw explain_foreign_file(content, path);
}

}  // namespace stretto
