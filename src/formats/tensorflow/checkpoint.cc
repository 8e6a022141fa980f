#include "formats/tensorflow/checkpoint.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "formats/checksums.h"
#include "ir/evaluate.h"

namespace stretto::tensorflow {
namespace {

using protobuf::Reader;

/// A box within a tensor. A length of -1 is the whole axis.
struct Region {
  Ints starts;
  Ints lengths;
};

Region parse_region(Reader m) {
  enum : uint32_t { kExtent = 1, kStart = 1, kLength = 2 };
  Region region;
  while (m.next()) {
    if (m.field() != kExtent) continue;
    int64_t& start = region.starts.emplace_back(0);
    int64_t& length = region.lengths.emplace_back(-1);
    for (Reader extent = m.message(); extent.next();) {
      if (extent.field() == kStart) start = extent.integer();
      if (extent.field() == kLength) length = extent.integer();
    }
  }
  return region;
}

/// From "10 5 0,4:-": the whole shape, and then a start and length for each axis.
Region parse_region(std::string_view part) {
  Region region;
  std::istringstream extents(std::string(part.substr(part.rfind(' ') + 1)));
  for (std::string extent; std::getline(extents, extent, ':');) {
    char comma = 0;
    int64_t& start = region.starts.emplace_back(0);
    int64_t& length = region.lengths.emplace_back(-1);
    if (extent != "-" && !(std::istringstream(extent) >> start >> comma >> length)) {
      throw invalid("{} does not name a slice", quote(part));
    }
  }
  return region;
}

/// The region's sizes in a tensor of this shape. Throws unless it lies inside.
Ints sizes_within(const Region& region, const Ints& shape) {
  if (region.lengths.size() != shape.size()) throw invalid("a slice does not have the rank of {}", to_string(shape));
  Ints sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = sizes.emplace_back(region.lengths[axis] == -1 ? shape[axis] : region.lengths[axis]);
    if (size < 0 || region.starts[axis] < 0 || region.starts[axis] > shape[axis] - size) {
      throw invalid("a slice lies outside the shape {}", to_string(shape));
    }
  }
  return sizes;
}

/// In two's complement, highest byte first, after as many 1 bits as there are bytes, inverted for a negative number.
void append_ordered(std::string& key, int64_t value) {
  const int length = (static_cast<int>(std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value))) / 7) + 1;
  const uint64_t marked = static_cast<uint64_t>(value) ^ (((uint64_t{1} << length) - 1) << (7 * length));
  for (int i = length - 1; i >= 0; --i) key += static_cast<char>(marked >> (8 * i));
}

/// The key of a slice's own entry, in a code that keeps the order of its parts. The region is known to be valid.
std::string slice_key(const std::string& name, const Region& region) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};
  key += region.starts.empty() ? std::string(1, '\0') : std::string{'\1', static_cast<char>(region.starts.size())};
  for (size_t axis = 0; axis < region.starts.size(); ++axis) {
    append_ordered(key, region.starts[axis]);
    append_ordered(key, region.lengths[axis]);
  }
  return key;
}

/// Copies `part` into `whole`, one run along the last axis at a time.
void paste(const Tensor& part, const Ints& starts, const Tensor& whole) {
  const Ints strides = dense_strides(whole.shape());
  const int64_t run = part.rank() > 0 ? part.shape().back() : 1;
  const int64_t size = size_of(part.dtype());
  for (int64_t first = 0; first < part.count(); first += run) {
    int64_t offset = 0;
    for (int64_t axis = part.rank() - 1, rest = first; axis >= 0; rest /= part.shape()[axis--]) {
      offset += (starts[axis] + (rest % part.shape()[axis])) * strides[axis];
    }
    std::memcpy(whole.mutable_bytes() + (offset * size), part.bytes() + (first * size), run * size);
  }
}

}  // namespace

/// A BundleEntryProto.
struct Checkpoint::Entry {
  int64_t type_code = 0;
  Ints shape;
  int64_t shard = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint32_t checksum = 0;
  std::vector<Region> slices;
};

Checkpoint::Checkpoint(SideFiles& files, std::string prefix) : files_(files), prefix_(std::move(prefix)) {
  enum : uint32_t { kShards = 1, kBigEndian = 2 };
  const std::string index = prefix_ + ".index";
  try {
    entries_ = parse_table(files.open(index));
    for (Reader header(entries_[""]); header.next();) {
      if (header.field() == kShards) shards_ = header.integer();
      if (header.field() == kBigEndian && header.integer() != 0) throw unsupported("a big-endian machine wrote it");
    }
  } catch (const Error& error) {
    throw error.within("the variables in " + quote(index));
  }
}

Checkpoint::Entry Checkpoint::entry(const std::string& key) const {
  enum : uint32_t { kType = 1, kShape, kShard, kOffset, kSize, kChecksum, kSlice };
  const auto found = entries_.find(key);
  if (found == entries_.end()) throw invalid("the checkpoint has no tensor {}", quote(key));
  Entry parsed;
  for (Reader m(found->second); m.next();) {
    switch (m.field()) {
      case kType: parsed.type_code = m.integer(); break;
      case kShape: parsed.shape = parse_shape(m.message()).value_or(Ints{-1}); break;
      case kShard: parsed.shard = m.integer(); break;
      case kOffset: parsed.offset = m.integer(); break;
      case kSize: parsed.size = m.integer(); break;
      case kChecksum: parsed.checksum = m.fixed32(); break;
      case kSlice: parsed.slices.push_back(parse_region(m.message())); break;
      default: break;
    }
  }
  return parsed;
}

Blob Checkpoint::bytes_of(const Entry& entry) {
  const std::string name = fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard, shards_);
  try {
    const Blob& shard = files_.open(name);
    if (entry.offset > shard.size() || entry.size > shard.size() - entry.offset) {
      throw invalid("the file is cut short, as by an interrupted download");
    }
    return shard.slice(entry.offset, entry.size);
  } catch (const Error& error) {
    throw error.within(quote(name));
  }
}

Tensor Checkpoint::read_stored(const Entry& entry) {
  const DType dtype = to_dtype(entry.type_code);
  const Blob bytes = bytes_of(entry);
  if (checksums_matter() && masked_checksum(bytes.bytes()) != entry.checksum) {
    throw invalid("the checkpoint is damaged: a checksum is wrong");
  }
  return tensor_from_bytes(dtype, entry.shape, bytes);
}

Tensor Checkpoint::assemble(const std::string& key, const Entry& whole) {
  const DType dtype = to_dtype(whole.type_code);
  std::vector<Tensor> parts;
  int64_t bytes = 0;
  for (const Region& region : whole.slices) {
    const Ints sizes = sizes_within(region, whole.shape);
    const Tensor& part = parts.emplace_back(read_stored(entry(slice_key(key, region))));
    if (part.dtype() != dtype || part.shape() != sizes) throw invalid("a slice is stored as {}", describe(part));
    bytes = checked_add(bytes, part.byte_size());
  }
  if (bytes != byte_size(dtype, whole.shape)) throw invalid("the slices do not add up to {}", to_string(whole.shape));
  Tensor tensor = Tensor::zeros(dtype, whole.shape);
  for (size_t i = 0; i < parts.size(); ++i) paste(parts[i], whole.slices[i].starts, tensor);
  return tensor;
}

Tensor Checkpoint::read(const std::string& key, std::string_view part) {
  const Entry whole = entry(key);
  const auto read_whole = [&] { return whole.slices.empty() ? read_stored(whole) : assemble(key, whole); };
  if (part.empty()) return read_whole();
  const Region region = parse_region(part);
  const Ints sizes = sizes_within(region, whole.shape);
  if (const std::string own = slice_key(key, region); contains(own)) return read_stored(entry(own));
  return evaluate(op::Slice{to_shape(region.starts), to_shape(sizes), Ints(sizes.size(), 1)},
                  std::vector{read_whole()})[0];
}

Blob Checkpoint::read_string(const std::string& key) {
  // The string follows its length, as a varint, and a checksum of that.
  const Blob bytes = bytes_of(entry(key));
  const auto last = std::ranges::find_if(bytes.bytes(), [](std::byte byte) { return byte < std::byte{0x80}; });
  const size_t start = (last - bytes.bytes().begin()) + 1 + sizeof(uint32_t);
  if (start > bytes.size()) throw invalid("the checkpoint is damaged: {} is too short", quote(key));
  return bytes.slice(start, bytes.size() - start);
}

}  // namespace stretto::tensorflow
