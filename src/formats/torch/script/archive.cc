#include "formats/torch/script/archive.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace stretto::torch::script {
namespace {

constexpr int64_t kNewestVersion = 10;
// The code of a large language model, traced, is a few megabytes.
constexpr size_t kMaxCodeBytes = size_t{64} << 20;

int64_t read_version(const ZipArchive& zip) {
  const Blob record = zip.read(zip.contains(".data/version") ? ".data/version" : "version");
  const std::string_view digits = text_of(record);
  int64_t version = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), version);
  if (version < 1) throw invalid("the archive's version is no number");
  if (version > kNewestVersion) {
    throw unsupported("the archive has version {}, but the newest that Stretto reads is {}", version, kNewestVersion);
  }
  return version;
}

// "code/__torch__/a/b.py" defines the names that begin with "__torch__.a.b".
Library read_code(const ZipArchive& code) {
  constexpr std::string_view kSuffix = ".py";
  Library library;
  size_t total = 0;
  for (const std::string& name : code.names()) {
    if (!name.ends_with(kSuffix)) continue;
    const Blob source = code.read(name);
    total += source.size();
    if (total > kMaxCodeBytes) throw over_limit("the archive holds more than {} bytes of code", kMaxCodeBytes);
    std::string qualifier = name.substr(0, name.size() - kSuffix.size());
    std::ranges::replace(qualifier, '/', '.');
    try {
      parse_file(text_of(source), qualifier, library);
    } catch (const Error& error) {
      throw error.within("cannot read " + quote("code/" + name));
    }
  }
  return library;
}

}  // namespace

Archive::Archive(const ZipArchive& zip)
    : version(read_version(zip)),
      library(read_code(zip.within("code/"))),
      data(zip, "data"),
      constants(zip, "constants") {
  try {
    if (zip.contains("traced_inputs.pkl")) examples.emplace(zip, "traced_inputs");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they are only hints, which PyTorch does not read either.
  }
}

const Class& Archive::root_class() const {
  const Class* type = data.root().kind == Pickled::Kind::kObject ? library.find_class(data.root().text) : nullptr;
  if (type == nullptr) throw invalid("the archive lacks the code of the module that it holds");
  return *type;
}

const Pickled* Archive::example_for(std::string_view method) const {
  if (!examples) return nullptr;
  const std::vector<const Pickled*>& entries = examples->root().items;
  for (size_t i = 0; i + 1 < entries.size(); i += 2) {
    if (entries[i]->text == method) return entries[i + 1];
  }
  return nullptr;
}

}  // namespace stretto::torch::script
