// The parts of a saved model, from whichever container holds them: an .h5 file, a .keras archive or its folder.
#pragma once

#include <functional>
#include <string>

#include "formats/keras/hdf5.h"
#include "formats/keras/item.h"

namespace stretto::keras {

/// Of the Keras that wrote a file. Where releases compute differently, a model means what its own did.
struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;
};

inline constexpr Version kKeras3{3, 0};

struct Writer {
  std::string release;  ///< "2.2.4-tf"
  Version version;
  std::string backend;  ///< Only an .h5 file records it.

  /// The Keras that came before TensorFlow's own, and computed with TensorFlow 1's operators or with Theano's.
  bool is_standalone() const { return version < Version{2, 4} && !release.ends_with("-tf"); }
};

struct SavedFile {
  Writer writer;
  Item model;
  Hdf5File weights;
  /// Reads another file of a .keras archive. An .h5 file has no such function.
  std::function<Blob(const std::string& name)> read_member;

  bool is_archive() const { return static_cast<bool>(read_member); }
};

bool is_saved_file(const Blob& content);
SavedFile read_saved_file(const Blob& content, const std::string& path);

}  // namespace stretto::keras
