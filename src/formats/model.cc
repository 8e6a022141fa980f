// The table of formats. A new format is one folder, and one entry here.
#include "formats/model.h"

#include <fmt/format.h>

#include <array>
#include <vector>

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
  std::string_view name;  ///< All that there is of one that the build has left out.
  /// Also true of a damaged file whose start is intact, so that `open` can say what is wrong with it.
  bool (*recognizes)(const Blob& content) = nullptr;
  std::unique_ptr<Model> (*open)(const Blob& content, const std::string& path, const ImportOptions& options) = nullptr;
  bool has_signatures = false;
  bool has_params = false;
};

constexpr std::array kFormats{
    Format{"engine files", engine_file::recognizes, engine_file::open},
#ifdef STRETTO_WITHOUT_TORCH
    Format{"PyTorch"},
#else
    Format{"PyTorch", torch::recognizes, torch::open},
#endif
#ifdef STRETTO_WITHOUT_PADDLE
    Format{"Paddle"},
#else
    Format{.name = "Paddle", .recognizes = paddle::recognizes, .open = paddle::open, .has_params = true},
#endif
#ifdef STRETTO_WITHOUT_KERAS
    Format{"Keras"},
#else
    Format{"Keras", keras::recognizes, keras::open},
#endif
#ifdef STRETTO_WITHOUT_TENSORFLOW
    Format{"TensorFlow"},
#else
    Format{"TensorFlow", tensorflow::recognizes, tensorflow::open, true},
#endif
#ifdef STRETTO_WITHOUT_ONNX
    Format{"ONNX"},
#else
    Format{"ONNX", onnx::recognizes, onnx::open},
#endif
};

std::unique_ptr<Model> open_recognized(const Blob& content, const std::string& path, const ImportOptions& options) {
  if (holds_only_weights(content)) throw explain_foreign_file(content, path);
  for (const Format& format : kFormats) {
    if (format.recognizes == nullptr || !format.recognizes(content)) continue;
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

}  // namespace

std::unique_ptr<Model> open_model(const Blob& content, const std::string& path, const ImportOptions& options) {
  try {
    return open_recognized(content, path, options);
  } catch (const Error& error) {
    // A file of a format that is left out is taken for no model, or for a damaged one of another format.
    std::vector<std::string_view> left_out;
    for (const Format& format : kFormats) {
      if (format.open == nullptr) left_out.push_back(format.name);
    }
    if (left_out.empty() || error.kind() != ErrorKind::kInvalidModel) throw;
    throw invalid("{} (this Stretto was built without {})", error.what(), fmt::join(left_out, ", "));
  }
}

}  // namespace stretto
