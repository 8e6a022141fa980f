#include "formats/tensorflow/apply.h"

#include "base/error.h"
#include "base/text.h"

namespace stretto::tensorflow {

bool can_apply(std::string_view /*kind*/) { return false; }

Values apply_operator(Builder& /*b*/, std::string_view kind, const AttributeValues& /*attributes*/,
                      const Values& /*inputs*/) {
  throw unsupported("the operator {} is not supported", escape(kind));
}

}  // namespace stretto::tensorflow
