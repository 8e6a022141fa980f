#include "hdf5_reader/listing.h"

#include <hdf5.h>
#include <hdf5_hl.h>

#include <array>
#include <bit>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "hdf5_reader/protocol.h"

namespace stretto::hdf5 {
namespace {

using Texts = std::vector<std::string>;

// ---- Records ----

void put_bytes(const void* data, size_t size) {
  if (size > 0 && std::fwrite(data, size, 1, stdout) != 1) throw std::length_error("the output is full");
}

void put(uint64_t number) { put_bytes(&number, sizeof number); }
void put(Record tag) { put(static_cast<uint64_t>(tag)); }
void put(DType dtype) { put(static_cast<uint64_t>(dtype)); }

void put(std::string_view text) {
  put(text.size());
  put_bytes(text.data(), text.size());
}

template <typename T>
void put(const std::vector<T>& list) {
  put(list.size());
  for (const T& element : list) put(element);
}

void put_record(Record tag, const auto&... fields) {
  put(tag);
  (put(fields), ...);
}

// ---- The library ----

/// Its functions return a negative number for a failure, and leave the causes on a stack, the innermost first.
template <typename T>
T checked(T result) {
  if (result >= 0) return result;
  std::string cause = "HDF5 gives no reason";
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* kept) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(kept) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
  throw std::runtime_error(cause);
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)

 private:
  hid_t id_;
};

size_t byte_count(hid_t space, size_t element_size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(checked(H5Sget_simple_extent_npoints(space)), element_size, &bytes))
    throw std::bad_alloc();
  return bytes;
}

// ---- Attributes ----

/// Empty unless the attribute holds strings.
Texts read_texts(hid_t object, const std::string& name) {
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const Handle space(H5Aget_space(attribute));
  const size_t count = byte_count(space, 1);
  if (H5Tget_class(type) != H5T_STRING || count == 0) return {};

  Texts texts;
  if (checked(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> strings(count);
    checked(H5Aread(attribute, type, strings.data()));
    for (char* string : strings) {
      texts.emplace_back(string != nullptr ? string : "");
      H5free_memory(string);
    }
    return texts;
  }
  const size_t width = H5Tget_size(type);
  std::string padded(byte_count(space, width), '\0');
  checked(H5Aread(attribute, type, padded.data()));
  for (size_t i = 0; i < count; ++i) texts.emplace_back(padded.substr(i * width, width).c_str());
  return texts;
}

void put_attributes(hid_t group, const std::string& path) {
  Texts names;
  const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* found) -> herr_t {
    static_cast<Texts*>(found)->emplace_back(name);
    return 0;
  };
  checked(H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names));
  for (const std::string& name : names) put_record(Record::kAttribute, path, name, read_texts(group, name));
}

// ---- Arrays ----

/// Nothing for strings and whatever else is no plain number.
std::optional<DType> element_type(hid_t dataset, hid_t type) {
  using enum DType;
  const size_t size = H5Tget_size(type);
  const auto by_size = [&](std::array<std::optional<DType>, 4> types) {
    return std::has_single_bit(size) && size <= 8 ? types[std::countr_zero(size)] : std::nullopt;
  };
  switch (H5Tget_class(type)) {
    case H5T_FLOAT: {
      constexpr size_t kHalfExponentBias = 15;  // Other floats of two bytes are not float16.
      if (size == 2 && H5Tget_ebias(type) != kHalfExponentBias) return std::nullopt;
      return by_size({std::nullopt, kF16, kF32, kF64});
    }
    case H5T_INTEGER:
      return H5Tget_sign(type) == H5T_SGN_NONE ? by_size({kU8, kU16, kU32, kU64}) : by_size({kI8, kI16, kI32, kI64});
    case H5T_OPAQUE: {
      // HDF5 has no bfloat16, so Keras labels the bytes.
      const bool is_labelled = H5Aexists(dataset, "dtype") > 0 && read_texts(dataset, "dtype") == Texts{"bfloat16"};
      return is_labelled && size == 2 ? std::optional(kBF16) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

void put_array(hid_t dataset, const std::string& path) {
  const Handle layout(H5Dget_create_plist(dataset));
  if (H5Pget_layout(layout) == H5D_VIRTUAL || checked(H5Pget_external_count(layout)) > 0) {
    throw std::runtime_error("its elements lie in another file, and Stretto opens none");
  }
  const Handle type(H5Dget_type(dataset));
  const Handle space(H5Dget_space(dataset));
  const std::optional<DType> dtype = element_type(dataset, type);
  if (!dtype || H5Sget_simple_extent_type(space) == H5S_NULL) return;
  std::vector<hsize_t> shape(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, shape.data(), nullptr));

  const bool is_swapped = H5Tget_order(type) == H5T_ORDER_BE;
  const size_t bytes = byte_count(space, H5Tget_size(type));
  const haddr_t offset = H5Dget_offset(dataset);
  if (!is_swapped && offset != HADDR_UNDEF && H5Dget_storage_size(dataset) == bytes) {
    return put_record(Record::kStoredArray, path, *dtype, shape, offset);
  }
  const Handle native(H5Tcopy(type));
  if (is_swapped) checked(H5Tset_order(native, H5T_ORDER_LE));
  std::string elements(bytes, '\0');
  if (bytes > 0) checked(H5Dread(dataset, native, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements.data()));
  put_record(Record::kDecodedArray, path, *dtype, shape, elements);
}

// ---- The tree ----

struct Link {
  std::string path;
  H5L_type_t type;
};

/// H5Lvisit follows hard links alone, and enters each group once, so cycles end.
std::vector<Link> all_links(hid_t file) {
  std::vector<Link> links;
  const auto collect = [](hid_t, const char* path, const H5L_info_t* link, void* found) -> herr_t {
    static_cast<std::vector<Link>*>(found)->push_back({path, link->type});
    return 0;
  };
  checked(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, collect, &links));
  return links;
}

void put_object(hid_t file, const Link& link) {
  if (link.type == H5L_TYPE_SOFT) return;
  if (link.type != H5L_TYPE_HARD) throw std::runtime_error("it is a link to another file, and Stretto opens none");
  const Handle object(H5Oopen(file, ("/" + link.path).c_str(), H5P_DEFAULT));
  if (H5Iget_type(object) == H5I_GROUP) put_attributes(object, link.path);
  if (H5Iget_type(object) == H5I_DATASET) put_array(object, link.path);
}

void put_file(std::span<std::byte> bytes) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  checked(H5PLset_loading_state(0));
  const Handle file(
      H5LTopen_file_image(bytes.data(), bytes.size(), H5LT_FILE_IMAGE_DONT_COPY | H5LT_FILE_IMAGE_DONT_RELEASE));
  put_object(file, {"", H5L_TYPE_HARD});
  for (const Link& link : all_links(file)) {
    try {
      put_object(file, link);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(link.path + ": " + error.what());
    }
  }
}

}  // namespace

void write_listing(std::span<std::byte> file) {
  try {
    put_file(file);
    put(Record::kEnd);
  } catch (const std::runtime_error& error) {
    put_record(Record::kFailure, std::string_view(error.what()));
  } catch (const std::exception&) {
    // After a failed write the last record is incomplete, which tells the parent as much.
    if (std::ferror(stdout) == 0) put_record(Record::kFailure, std::string_view("it claims an impossible size"));
  }
}

}  // namespace stretto::hdf5
