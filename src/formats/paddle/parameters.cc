#include "formats/paddle/parameters.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/text.h"
#include "formats/foreign.h"
#include "formats/paddle/files.h"
#include "formats/paddle/legacy.h"
#include "formats/raw_tensor.h"
#include "formats/side_files.h"

namespace stretto::paddle {
namespace {

namespace fs = std::filesystem;

/// Walks tensors that follow each other with no names, index or padding.
class Records {
 public:
  explicit Records(Blob content) : rest_(std::move(content)) {
    if (is_git_lfs_pointer(rest_)) throw explain_foreign_file(rest_);
    if (rest_.size() > 0 && rest_.bytes()[0] == std::byte{0x80}) {
      throw invalid("this is a training checkpoint (a pickle); export the model with paddle.jit.save");
    }
  }

  bool at_end() const { return rest_.size() == 0; }

  Tensor next() {
    expect_version();
    for (auto levels = number<uint64_t>(); levels > 0; --levels) take(number<uint64_t>());
    expect_version();
    Declaration stored;
    read_tensor_description(protobuf::Reader(take(number<uint32_t>())), stored);
    if (!stored.dtype || !stored.shape) throw unsupported("its element type is not supported");
    return raw_tensor(*stored.dtype, *stored.shape, take(byte_size(*stored.dtype, *stored.shape)));
  }

 private:
  Blob take(uint64_t size) {
    if (size > rest_.size()) {
      throw invalid("the file is cut short, or belongs to another program: {} bytes are missing", size - rest_.size());
    }
    return std::exchange(rest_, rest_.slice(size, rest_.size() - size)).slice(0, size);
  }

  template <typename T>
  T number() {
    T value = 0;
    std::memcpy(&value, take(sizeof value).bytes().data(), sizeof value);
    return value;
  }

  void expect_version() {
    if (number<uint32_t>() != 0) throw invalid("the file is damaged, or holds no Paddle tensors");
  }

  Blob rest_;
};

/// Paddle checks nothing, and its quantisers leave the declarations of types and of scales as they were.
void expect_declared_size(const Tensor& tensor, const Declaration& declared) {
  if (!declared.shape || declared.shape->size() < 2 || std::ranges::min(*declared.shape) < 0) return;
  if (product(*declared.shape) == tensor.count()) return;
  throw invalid("the program declares the shape {}, but the file has {}; do the two belong together?",
                to_string(*declared.shape), to_string(tensor.shape()));
}

template <typename Read>
void add_parameter(Parameters& parameters, const Program& program, const std::string& name, const Read& read) {
  try {
    expect_declared_size(parameters[name] = read(), program.declaration(name));
  } catch (const Error& error) {
    throw error.within("parameter " + quote(name));
  }
}

Parameters read_combined(const Program& program, const Blob& content) {
  Parameters parameters;
  Records records(content);
  for (const std::string& name : program.parameters) {
    add_parameter(parameters, program, name, [&] { return records.next(); });
  }
  if (!records.at_end()) {
    throw invalid("there is more than the program's {}; do the two belong together?",
                  plural(std::ssize(parameters), "parameter"));
  }
  return parameters;
}

Parameters read_combined_file(const Program& program, const fs::path& file) {
  try {
    return read_combined(program, Blob::map_file(file));
  } catch (const Error& error) {
    throw error.within(escape(file.native()));
  }
}

Parameters read_separate_files(const Program& program, const NameSet& needed, const fs::path& folder) {
  Parameters parameters;
  SideFiles files(folder / "__model__");
  for (const std::string& name : needed) {
    add_parameter(parameters, program, name, [&] { return Records(files.open(name)).next(); });
  }
  return parameters;
}

Parameters search(const Program& program, const NameSet& needed, const fs::path& folder, const Names& names) {
  for (const std::string& name : names) {
    if (is_file(folder / name)) return read_combined_file(program, folder / name);
  }
  if (std::ranges::any_of(needed, [&](const std::string& name) { return is_file(folder / name); })) {
    return read_separate_files(program, needed, folder);
  }
  throw invalid("the program's {} are missing: there is no file for each, and none of {}; name the file with `params`",
                plural(std::ssize(program.parameters), "parameter"), quote_all(names));
}

}  // namespace

Parameters load_parameters(const Program& program, const NameSet& needed, const std::string& path,
                           const ImportOptions& options) {
  if (needed.empty()) return {};
  if (options.params_content) return read_combined(program, *options.params_content);
  const Names names = parameter_file_names(path);
  if (std::error_code absent; fs::is_directory(options.params, absent)) {
    return search(program, needed, options.params, names);
  }
  if (!options.params.empty()) return read_combined_file(program, options.params);
  if (path.empty()) throw invalid("a Paddle program given as bytes needs its parameters too; give them with `params`");
  return search(program, needed, fs::path(path).parent_path(), names);
}

}  // namespace stretto::paddle
