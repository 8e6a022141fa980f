#include "formats/foreign.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace stretto {
namespace {

using namespace std::string_view_literals;

// Enough for the name of an archive's first entry, or the first tag of a page.
constexpr size_t kHeadSize = 512;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view what;
};

constexpr std::array kSignatures{
    Signature{0, "\x89PNG", "a PNG image"},
    Signature{0, "\xff\xd8\xff", "a JPEG image"},
    Signature{0, "GIF8", "a GIF image"},
    Signature{8, "WEBP", "a WebP image"},
    Signature{0, "%PDF", "a PDF document"},
    Signature{0, "\x93NUMPY", "a NumPy array"},
    Signature{0, "\177ELF", "a program or a shared library"},
    Signature{0, "\x1f\x8b", "a gzip archive, which must be unpacked first"},
    Signature{257, "ustar", "a tar archive, which must be unpacked first"},
    Signature{0, "PK\x03\x04", "a zip archive"},
    Signature{0, "GGUF", "a GGUF file, which holds weights but no graph"},
    Signature{4, "TFL3", "a TensorFlow Lite model"},
    Signature{4, "ORTM", "a model in ONNX Runtime's private format"},
};

/// How a text file of TensorFlow's starts.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kTextProtos{{
    {"node {", "GraphDef"},
    {"node: {", "GraphDef"},
    {"saved_model_schema_version:", "SavedModel"},
    {"meta_graphs {", "SavedModel"},
    {"meta_info_def {", "MetaGraphDef"},
}};

std::string_view head_of(const Blob& content) {
  return {reinterpret_cast<const char*>(content.bytes().data()), std::min(content.size(), kHeadSize)};
}

bool has_at(std::string_view head, size_t offset, std::string_view magic) {
  return offset <= head.size() && head.substr(offset).starts_with(magic);
}

bool is_text(std::string_view head) {
  return std::ranges::none_of(head, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

bool is_html(std::string_view head) {
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower.find("<!doctype html") != std::string::npos || lower.find("<html") != std::string::npos;
}

std::string_view identify(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (has_at(head, signature.offset, signature.magic)) return signature.what;
  }
  return is_text(head) ? "text" : "";
}

/// The length of a JSON header, in eight bytes, and then the header.
bool is_safetensors(std::string_view head) { return has_at(head, 4, "\0\0\0\0{\""sv); }

/// A LevelDB table, which ends in this mark.
bool is_checkpoint_index(const Blob& content) {
  const std::string_view whole(reinterpret_cast<const char*>(content.bytes().data()), content.size());
  return whole.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb");
}

std::string_view identify_pytorch_weights(std::string_view head) {
  if (is_safetensors(head)) return "a safetensors file";
  if (head.size() < 2 || head[0] != '\x80' || head[1] < 2 || head[1] > 5) return "";
  // Before it wrote zip archives, torch.save began with a pickle of this number.
  return head.find("\x8a\x0a\x6c\xfc\x9c\x46") != std::string_view::npos ? "a PyTorch checkpoint" : "a Python pickle";
}

std::string_view identify_checkpoint_part(const Blob& content, std::string_view path) {
  const std::string_view file = path.substr(path.rfind('/') + 1);
  if (is_checkpoint_index(content)) return "the .index file";
  if (head_of(content).starts_with("model_checkpoint_path:")) return "the list of files";
  if (file.find(".data-") != std::string_view::npos && file.find("-of-") != std::string_view::npos) {
    return "a .data file";
  }
  return "";
}

bool are_paddle_parameters(std::string_view path) {
  constexpr std::array kEndings{".pdiparams"sv, ".pdparams"sv, "/__params__"sv, "/__param__"sv, "/params"sv};
  return std::ranges::any_of(kEndings, [&](std::string_view ending) { return path.ends_with(ending); });
}

std::string_view identify_text_proto(std::string_view head) {
  // Comments and blank lines may come first.
  while (!head.empty() && (head[0] == '#' || std::isspace(static_cast<unsigned char>(head[0])) != 0)) {
    head.remove_prefix(head[0] == '#' ? std::min(head.find('\n'), head.size()) : 1);
  }
  const auto* found = std::ranges::find_if(kTextProtos, [&](const auto& kind) { return head.starts_with(kind.first); });
  return found != kTextProtos.end() ? found->second : "";
}

}  // namespace

bool is_git_lfs_pointer(const Blob& content) { return head_of(content).starts_with("version https://git-lfs"); }

bool holds_only_weights(const Blob& content) {
  return is_safetensors(head_of(content)) || is_checkpoint_index(content);
}

Error holds_no_graph(std::string_view what) {
  return invalid(
      "this is {}, which holds no graph; load the model in PyTorch and export it with "
      "`torch.export.save(torch.export.export(model.eval(), example_inputs), \"model.pt2\")`",
      what);
}

Error explain_foreign_file(const Blob& content, std::string_view path) {
  const std::string_view head = head_of(content);
  if (head.empty()) return invalid("the file is empty");
  if (is_git_lfs_pointer(content)) return invalid("this is a Git LFS pointer, not the model; run `git lfs pull`");
  if (is_text(head) && is_html(head)) {
    return invalid("this is an HTML page, not a model; download the file that it links to");
  }
  if (const std::string_view part = identify_checkpoint_part(content, path); !part.empty()) {
    return invalid("this is {} of a TensorFlow checkpoint; {}", part, kCheckpointAdvice);
  }
  if (are_paddle_parameters(path)) return invalid("this file holds Paddle parameters; {}", kPaddleAdvice);
  if (path.ends_with(".meta")) {
    return invalid(
        "this is the .meta file (a MetaGraphDef) of a TensorFlow checkpoint; restore the checkpoint in "
        "TensorFlow, and export a SavedModel or a frozen graph");
  }
  if (const std::string_view message = identify_text_proto(head); !message.empty()) {
    return invalid("this is a TensorFlow {} in text form; save it in binary form (as_text=False)", message);
  }
  if (const std::string_view weights = identify_pytorch_weights(head); !weights.empty()) return holds_no_graph(weights);
  const std::string_view what = identify(head);
  if (what.empty()) return invalid("this is not a model in any format that Stretto reads");
  return invalid("this is {}, not a model that Stretto reads", what);
}

}  // namespace stretto
