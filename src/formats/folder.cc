#include "formats/folder.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/text.h"
#include "formats/foreign.h"
#include "formats/paddle/files.h"

namespace stretto {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr size_t kMaxNamesShown = 8;
constexpr std::array<std::string_view, 7> kModelExtensions{".onnx", ".pt2", ".keras", ".h5", ".pb", ".pt", ".pth"};

#ifdef STRETTO_WITHOUT_PADDLE
std::string program_named_by(const std::string& path) { return path; }
Names programs_among(const std::string& /*folder*/, const Names& /*names*/) { return {}; }
constexpr std::string_view kWithParameters = "this Stretto was built without Paddle";
#else
using paddle::program_named_by;
using paddle::programs_among;
constexpr std::string_view kWithParameters = kPaddleAdvice;
#endif

Names list(const fs::path& folder) {
  Names names;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::end(entry); entry.increment(failure)) {
    names.push_back(entry->path().filename());
  }
  if (failure) throw invalid("cannot read the folder: {}", failure.message());
  std::ranges::sort(names);
  return names;
}

std::string abridged(std::span<const std::string> names) {
  if (names.size() <= kMaxNamesShown) return quote_all(names);
  return fmt::format("{} and {} more", quote_all(names.first(kMaxNamesShown)), names.size() - kMaxNamesShown);
}

Error explain_folder(const fs::path& folder, const Names& names) {
  if (names.empty()) return invalid("this folder is empty");
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(ending); });
  };
  Names models;
  std::ranges::copy_if(names, std::back_inserter(models), [&](const std::string& name) {
    std::error_code absent;
    return fs::exists(folder / name / "saved_model.pb", absent) ||
           std::ranges::count(kModelExtensions, fs::path(name).extension().native()) > 0;
  });
  const std::string others = models.empty() ? "" : fmt::format("; or else name one of {}", abridged(models));

  if (has(".safetensors") || has("pytorch_model.bin")) {
    const Error error =
        holds_no_graph(has("config.json") ? "a Hugging Face folder of weights (safetensors or PyTorch's)"
                                          : "a folder of weights (safetensors or PyTorch's)");
    return invalid("{}{}", error.what(), others);
  }
  if (has(".index")) return invalid("this folder holds a bare TensorFlow checkpoint; {}{}", kCheckpointAdvice, others);
  if (!models.empty()) return invalid("this folder is no model itself; name one of those in it: {}", abridged(models));
  if (has(".pdiparams") || has(".pdparams")) return invalid("this folder holds Paddle parameters; {}", kWithParameters);
  if (has("variables")) return invalid("this folder has a SavedModel's variables, but lacks its saved_model.pb");
  return invalid("this folder is neither a SavedModel, an unzipped .keras file nor a Paddle model; it holds {}",
                 abridged(names));
}

}  // namespace

std::string find_model_file(const std::string& path) {
  std::error_code unreadable;  // Opening the file will give the reason.
  if (!fs::exists(path, unreadable) && fs::exists(path + ".index", unreadable)) {
    throw invalid("this names a bare TensorFlow checkpoint; {}", kCheckpointAdvice);
  }
  if (!fs::is_directory(path, unreadable)) return program_named_by(path);
  const Names names = list(path);
  const auto has = [&](std::string_view name) { return std::ranges::binary_search(names, name); };
  // Hugging Face's folders have a config.json too.
  const bool has_keras_weights =
      std::ranges::any_of(names, [](const std::string& name) { return name.starts_with("model.weights."); });

  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (has(name)) return fs::path(path) / name;
  }
  if (has("config.json") && (has_keras_weights || has("metadata.json"))) return fs::path(path) / "config.json";
  const Names programs = programs_among(path, names);
  if (programs.size() > 1)
    throw invalid("this folder holds several Paddle programs; name one of {}", abridged(programs));
  if (!programs.empty()) return fs::path(path) / programs[0];
  throw explain_folder(path, names);
}

}  // namespace stretto
