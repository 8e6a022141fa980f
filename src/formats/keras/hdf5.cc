#include "formats/keras/hdf5.h"

#include <algorithm>
#include <cstring>

#include "base/child_process.h"
#include "base/dynamic_library.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/zip.h"
#include "hdf5_reader/protocol.h"

namespace stretto::keras {
namespace {

using hdf5::Record;

constexpr size_t kMegabyte = size_t{1} << 20;

std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

/// A damaged file may have taken the reader over, so its output is no more trusted than the file.
class Fields {
 public:
  explicit Fields(Blob listing) : rest_(std::move(listing)) {}

  uint64_t number() {
    uint64_t value = 0;
    std::memcpy(&value, take(sizeof value).bytes().data(), sizeof value);
    return value;
  }
  Blob bytes() { return take(number()); }
  std::string text() { return std::string(text_of(bytes())); }

  std::vector<std::string> texts() {
    std::vector<std::string> list;
    for (uint64_t count = number(); count > 0; --count) list.push_back(text());
    return list;
  }

  Tensor array(Record tag, const Blob& content) {
    const uint64_t code = number();
    if (code >= static_cast<uint64_t>(DType::kBool)) throw broken_off();
    const auto dtype = static_cast<DType>(code);
    Ints shape;
    for (uint64_t rank = number(); rank > 0; --rank) shape.push_back(static_cast<int64_t>(number()));
    const size_t size = byte_size(dtype, shape);
    return {dtype, shape, tag == Record::kStoredArray ? content.slice(number(), size) : bytes().slice(0, size)};
  }

  static Error broken_off() {
    return invalid("the HDF5 reader did not finish: the file is damaged, or it unpacks to far more than its size");
  }

 private:
  Blob take(size_t size) {
    if (size > rest_.size()) throw broken_off();
    return std::exchange(rest_, rest_.slice(size, rest_.size() - size)).slice(0, size);
  }

  Blob rest_;
};

ChildResult run_reader(const Blob& content) {
  // The reader limits its own processor time. This allows for a busy machine.
  const std::chrono::seconds patience(120 + (content.size() / kMegabyte));
  // Only compressed arrays are written out, and weights hardly compress unless they are pruned.
  const size_t capacity =
      std::min<size_t>((256 * kMegabyte) + (32 * content.size()), limits().decompressed + size_t{1});
  try {
    ChildResult result = run_child(own_folder() + '/' + hdf5::kReaderName, content.bytes(), {patience, capacity});
    count_decompressed(result.output.size());
    return result;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    throw error.within("Keras files need the HDF5 reader, which is built with Stretto where HDF5 is installed");
  }
}

}  // namespace

bool is_hdf5(const Blob& content) { return text_of(content).starts_with("\x89HDF\r\n\x1a\n"); }

Hdf5File::Hdf5File(const Blob& content) {
  if (!is_hdf5(content)) throw invalid("the weights are not in HDF5 format");
  const ChildResult result = run_reader(content);
  if (result.timed_out) throw invalid("the HDF5 file is damaged: the HDF5 library did not finish reading it");
  if (result.signal != 0) {
    throw invalid("the HDF5 file is damaged: the HDF5 library crashed on it (signal {})", result.signal);
  }
  if (result.output.size() == 0) {
    throw invalid("the HDF5 reader ended without an answer: the file is damaged, or the reader lacks a library");
  }
  read_listing(result.output, content);
}

void Hdf5File::read_listing(const Blob& listing, const Blob& content) {
  for (Fields fields(listing);;) {
    switch (const auto tag = static_cast<Record>(fields.number())) {
      case Record::kAttribute: {
        const std::pair key{with_slashes(fields.text()), fields.text()};
        attributes_[key] = fields.texts();
        break;
      }
      case Record::kStoredArray:
      case Record::kDecodedArray: {
        const std::string path = with_slashes(fields.text());
        arrays_[path] = fields.array(tag, content);
        break;
      }
      case Record::kFailure: throw invalid("the HDF5 file is damaged or cannot be read: {}", escape(fields.text()));
      case Record::kEnd: return;
      default: throw Fields::broken_off();
    }
  }
}

const Tensor* Hdf5File::array(const std::string& path) const {
  const auto found = arrays_.find(with_slashes(path));
  return found != arrays_.end() ? &found->second : nullptr;
}

bool Hdf5File::has_arrays_under(const std::string& group) const {
  const std::string prefix = with_slashes(group) + '/';
  const auto next = arrays_.lower_bound(prefix);
  return next != arrays_.end() && next->first.starts_with(prefix);
}

std::vector<std::string> Hdf5File::texts(const std::string& group, const std::string& name) const {
  const std::string path = with_slashes(group);
  if (const auto whole = attributes_.find({path, name}); whole != attributes_.end()) return whole->second;
  std::vector<std::string> joined;
  for (int index = 0;; ++index) {
    const auto part = attributes_.find({path, name + std::to_string(index)});
    if (part == attributes_.end()) return joined;
    joined.insert(joined.end(), part->second.begin(), part->second.end());
  }
}

}  // namespace stretto::keras
