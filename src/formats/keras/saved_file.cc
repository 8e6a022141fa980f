#include "formats/keras/saved_file.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "formats/side_files.h"
#include "formats/zip.h"

namespace stretto::keras {
namespace {

constexpr std::string_view kMetadata = "metadata.json";
constexpr std::string_view kDescription = "config.json";
constexpr std::string_view kWeights = "model.weights.h5";

// Enough for the keys in front of the first "class_name".
constexpr size_t kHeadSize = 256;

bool is_description(const Blob& content) {
  const std::string_view head = text_of(content).substr(0, kHeadSize);
  return head.starts_with('{') && head.find("\"class_name\"") != std::string_view::npos;
}

/// Judged by the entries' own headers where the directory at the end is lost.
bool is_keras_archive(const Blob& content) {
  if (!is_zip(content)) return false;
  try {
    const ZipArchive archive(content);
    return archive.folder_of(kWeights) || (archive.contains(kMetadata) && archive.contains(kDescription));
  } catch (const Error&) {
    const std::vector<std::string> names = leading_zip_names(content);
    return !names.empty() && names.front() == kMetadata;
  }
}

Writer identify_writer(std::string release, std::string backend) {
  Version version;
  const char* end = release.data() + release.size();
  const char* dot = std::from_chars(release.data(), end, version.major).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.minor);
  if (version.major < 2 || version.major > 3) {
    throw unsupported("the file is from Keras {}, but Stretto reads those of versions 2 and 3", quote(release));
  }
  return {std::move(release), version, std::move(backend)};
}

SavedFile read_h5(const Blob& content) {
  Hdf5File file(content);
  const auto attribute = [&](const std::string& name, std::string_view fallback) {
    for (const char* group : {"", "model_weights"}) {
      if (const std::vector<std::string> texts = file.texts(group, name); !texts.empty()) return texts.front();
    }
    return std::string(fallback);
  };
  const std::string description = attribute("model_config", "");
  if (!description.empty()) {
    Writer writer = identify_writer(attribute("keras_version", "2.0"), attribute("backend", ""));
    return {std::move(writer), Item::parse(description), std::move(file)};
  }
  if (attribute("layer_names", "").empty() && !file.has_arrays_under("layers") && !file.has_arrays_under("vars") &&
      !file.has_arrays_under("_layer_checkpoint_dependencies")) {
    throw invalid("this is an HDF5 file, but it holds no Keras model");
  }
  throw invalid(
      "this is a Keras weights-only file, which holds no model; load it into its model in Keras, and write that with "
      "model.save()");
}

SavedFile read_archive(const Blob& description, std::function<Blob(const std::string&)> read) {
  const Item metadata = Item::parse(text_of(read(std::string(kMetadata))));
  return {identify_writer(metadata["keras_version"].text(), ""), Item::parse(text_of(description)),
          Hdf5File(read(std::string(kWeights))), std::move(read)};
}

SavedFile read_folder(const Blob& description, const std::string& path) {
  return read_archive(description, [path](const std::string& name) {
    try {
      return Blob(SideFiles(path).open(name));
    } catch (const Error& error) {
      throw error.within(fmt::format("this describes a Keras model, which needs {} beside it", quote(name)));
    }
  });
}

}  // namespace

bool is_saved_file(const Blob& content) {
  return is_hdf5(content) || is_description(content) || is_keras_archive(content);
}

SavedFile read_saved_file(const Blob& content, const std::string& path) {
  if (is_hdf5(content)) return read_h5(content);
  if (!is_zip(content)) return read_folder(content, path);
  const ZipArchive whole(content);
  const ZipArchive archive = whole.within(whole.folder_of(kWeights).value_or(""));
  return read_archive(archive.read(kDescription), [archive](const std::string& name) { return archive.read(name); });
}

}  // namespace stretto::keras
