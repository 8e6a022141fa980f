// What the HDF5 reader writes: a series of records, each a tag and its fields.
//
// A number is a native uint64_t. A text is its length and then its bytes. A list is its length and then its elements.
// A path has no slash in front, so the root's is empty.
#pragma once

#include <cstdint>

namespace stretto::hdf5 {

inline constexpr const char* kReaderName = "stretto-hdf5-reader";

enum class Record : uint64_t {
  kAttribute = 1,  ///< The path of a group, a name, and a list of texts. It is empty for any other type.
  kStoredArray,    ///< A path, a DType, a list of sizes, and the offset in the file at which the elements lie as such.
  kDecodedArray,   ///< A path, a DType, a list of sizes, and the elements as a text.
  kFailure,        ///< A text that says what is wrong. Nothing follows.
  kEnd,            ///< The whole file was read.
};

}  // namespace stretto::hdf5
