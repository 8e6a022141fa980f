// Tells apart the kinds of zip archive that PyTorch writes.
#include "formats/torch/torch.h"

#include <algorithm>

#include "base/text.h"
#include "formats/foreign.h"
#include "formats/torch/export/export.h"
#include "formats/torch/pickle.h"
#include "formats/torch/script/script.h"

namespace stretto::torch {
namespace {

/// PyTorch aligns every entry with an extra field of its own, which marks even an archive that is cut short.
bool has_alignment_field(const Blob& content) {
  constexpr size_t kNameOffset = 30;
  const std::vector<std::string> names = leading_zip_names(content);
  return !names.empty() && text_of(content).substr(kNameOffset + names[0].size()).starts_with("FB");
}

/// The layout of PyTorch 1.0 to 1.2.
bool is_legacy_script(const ZipArchive& zip) {
  const std::optional<std::string> folder = zip.folder_of("model.json");
  return folder && zip.contains(*folder + "version");
}

/// What torch.save has written.
std::string describe_checkpoint(const ZipArchive& zip) {
  try {
    const Pickle pickle(zip, "data");
    const Pickled& root = pickle.root();
    if (root.kind == Pickled::Kind::kObject && root.state != nullptr) {
      return fmt::format("a pickled nn.Module (of the Python class {})", escape(root.text));
    }
    const auto is_tensor = [](const Pickled* value) { return value->kind == Pickled::Kind::kTensor; };
    if (root.kind == Pickled::Kind::kDict && std::ranges::any_of(root.items, is_tensor)) return "a state dict";
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): torch.save can pickle anything at all.
  }
  return "a checkpoint written by torch.save";
}

}  // namespace

bool recognizes(const Blob& content) {
  if (!is_zip(content)) return false;
  if (has_alignment_field(content)) return true;
  try {
    const ZipArchive zip(content);
    return zip.folder_of("data.pkl") || is_exported_program(zip) || is_legacy_script(zip);
  } catch (const Error&) {
    return false;
  }
}

std::unique_ptr<Model> open(const Blob& content, const std::string& /*path*/, const ImportOptions& options) {
  const ZipArchive zip(content);
  if (is_exported_program(zip)) return open_exported_program(zip, options);
  if (is_legacy_script(zip)) {
    throw unsupported(
        "this is TorchScript in the layout of PyTorch 1.2 or older, and Stretto reads that of 1.3 and later; in a "
        "PyTorch that can load it, run torch.jit.save(torch.jit.load(path), \"model.pt\")");
  }
  const std::optional<std::string> folder = zip.folder_of("data.pkl");
  if (!folder) throw holds_no_graph("a PyTorch archive of Python objects, such as torch.package writes");
  const ZipArchive inside = zip.within(*folder);
  if (!inside.contains("constants.pkl")) throw holds_no_graph(describe_checkpoint(inside));
  return script::open(inside, options);
}

}  // namespace stretto::torch
