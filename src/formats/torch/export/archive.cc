#include "formats/torch/export/archive.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/pickle.h"

namespace stretto::torch::exported {
namespace {

constexpr std::string_view kOldProgram = "serialized_exported_program.json";
// Longer extra files are data, not notes.
constexpr size_t kMaxNoteBytes = 1 << 16;

/// A weight is only read once the program is known to use it.
using Shelf = std::map<std::string, std::function<StoredWeight()>>;

/// The name of the model, among those of a package.
std::string choose_model(const ZipArchive& zip) {
  constexpr std::string_view kSuffix = ".json";
  std::vector<std::string> models;
  for (const std::string& name : zip.within("models/").names()) {
    if (name.ends_with(kSuffix)) models.push_back(name.substr(0, name.size() - kSuffix.size()));
  }
  if (zip.contains("models/model.json")) return "model";
  if (models.size() == 1) return models[0];
  if (!models.empty()) throw unsupported("the package holds several programs, {}; save one alone", quote_all(models));
  throw invalid(
      "this .pt2 holds no graph, as those that AOTInductor compiles do not; save one with "
      "torch.export.save(torch.export.export(model, example_inputs), \"model.pt2\")");
}

/// Calls `use` with what torch.save wrote.
void unpickle(const Blob& content, const std::function<void(const Pickled&)>& use) {
  const ZipArchive zip(content);
  const Pickle pickle(zip.within(zip.folder_of("data.pkl").value_or("")), "data");
  use(pickle.root());
}

StoredWeight weight_of(const std::shared_ptr<const StoredTensor>& tensor) {
  if (!tensor) throw unsupported("it is not a plain, dense tensor");
  return {tensor->dense()};
}

void shelve_dict(const ZipArchive& zip, const std::string& file, Shelf& shelf) {
  if (!zip.contains(file) || zip.read(file).size() == 0) return;
  unpickle(zip.read(file), [&](const Pickled& dict) {
    if (dict.kind != Pickled::Kind::kDict) throw invalid("{} holds no dict of weights", quote(file));
    for (size_t i = 0; i + 1 < dict.items.size(); i += 2) {
      shelf[dict.items[i]->text] = [tensor = dict.items[i + 1]->tensor] { return weight_of(tensor); };
    }
  });
}

StoredWeight read_payload(const ZipArchive& zip, const std::string& folder, const Payload& payload) {
  constexpr int64_t kComplexFloat = 9;
  constexpr int64_t kComplexDouble = 10;
  StoredTensor stored = payload.window;
  stored.key = folder + payload.file;
  stored.storage = zip.read(stored.key);
  if (payload.is_pickled) {
    StoredWeight weight;
    unpickle(stored.storage, [&](const Pickled& root) { weight = weight_of(root.tensor); });
    return weight;
  }
  stored.big_endian = zip.contains("byteorder") && text_of(zip.read("byteorder")) == "big";
  const bool is_complex = payload.dtype == kComplexFloat || payload.dtype == kComplexDouble;
  stored.dtype = !is_complex                      ? dtype_from_code(payload.dtype)
                 : payload.dtype == kComplexFloat ? DType::kF32
                                                  : DType::kF64;
  if (is_complex) {
    stored.offset = checked_mul(stored.offset, 2);
    for (int64_t& stride : stored.strides) stride = checked_mul(stride, 2);
    stored.shape.push_back(2);
    stored.strides.push_back(1);
  }
  return {stored.dense(), is_complex};
}

void shelve_package(const ZipArchive& zip, const std::string& model, Shelf& shelf) {
  for (const char* kind : {"constants", "weights"}) {
    const std::string folder = fmt::format("data/{}/", kind);
    shelve_dict(zip, folder + model + ".pt", shelf);
    const std::string list = fmt::format("{}{}_{}_config.json", folder, model, kind);
    if (!zip.contains(list)) continue;
    for (const auto& entry : parse_payloads(text_of(zip.read(list)))) {
      shelf[entry.first] = [&zip, folder, payload = entry.second] { return read_payload(zip, folder, payload); };
    }
  }
}

Metadata collect_metadata(const ZipArchive& zip, const Program& program) {
  Metadata metadata{{"format", "pt2"}};
  if (!program.torch_version.empty()) metadata.emplace_back("producer", "pytorch " + program.torch_version);
  const ZipArchive extras = zip.within(zip.contains(kOldProgram) ? "extra_files/" : "extra/");
  for (const std::string& name : extras.names()) {
    const Blob note = extras.read(name);
    if (note.size() <= kMaxNoteBytes) metadata.emplace_back("extra/" + name, text_of(note));
  }
  return metadata;
}

}  // namespace

std::optional<std::string> find_root(const ZipArchive& zip) {
  const std::optional<std::string> folder = zip.folder_of("archive_format");
  return folder ? folder : zip.folder_of(kOldProgram);
}

Contents read_contents(const ZipArchive& zip) {
  Shelf shelf;
  std::string file(kOldProgram);
  if (zip.contains(kOldProgram)) {
    // Up to PyTorch 2.2 these are named as if they were JSON.
    for (const char* name : {"constants.json", "constants.pt", "state_dict.json", "state_dict.pt"}) {
      shelve_dict(zip, std::string("serialized_") + name, shelf);
    }
  } else {
    const std::string model = choose_model(zip);
    file = "models/" + model + ".json";
    shelve_package(zip, model, shelf);
  }
  Contents contents{parse_program(text_of(zip.read(file)))};
  for (const auto& [input, weight] : contents.program.weights) {
    const auto found = shelf.find(weight.path);
    try {
      if (found == shelf.end()) throw invalid("it is not in the archive");
      contents.weights.emplace(input, found->second());
    } catch (const Error& error) {
      throw error.within("weight " + quote(weight.path));
    }
  }
  contents.metadata = collect_metadata(zip, contents.program);
  return contents;
}

}  // namespace stretto::torch::exported
