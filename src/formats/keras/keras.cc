#include "formats/keras/keras.h"

#include "formats/foreign.h"

namespace stretto::keras {

bool recognizes(const Blob& /*content*/) { return false; }

std::unique_ptr<Model> open(const Blob& content, const std::string& /*path*/, const ImportOptions& /*options*/) {
  throw explain_foreign_file(content);
}

}  // namespace stretto::keras
