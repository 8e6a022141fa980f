#include "formats/tensorflow/tensorflow.h"

#include "formats/foreign.h"

namespace stretto::tensorflow {

bool recognizes(const Blob& /*content*/) { return false; }

std::unique_ptr<Model> open(const Blob& content, const std::string& /*path*/, const ImportOptions& /*options*/) {
  throw explain_foreign_file(content);
}

}  // namespace stretto::tensorflow
