#include "fuzz/targets.h"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

#include "cli/elements.h"
#include "cli/files/npy.h"
#include "cli/files/npz.h"
#include "cli/files/tensor_proto.h"

namespace stretto::fuzz {
namespace {

namespace fs = std::filesystem;

/// The member that holds a model's inputs, if the seed had any.
constexpr std::string_view kExample = "example.npz";
constexpr size_t kMaxInputElements = 1 << 16;

Options strict_options() {
  return {
      .threads = 1,
      .limits = {
          {"memory", 64 << 20}, {"inlining", 20'000}, {"loop_iterations", 300}, {"load_ms", 2000}, {"run_ms", 1000}}};
}

/// The bundle's members as files, for as long as it lives.
class Folder {
 public:
  explicit Folder(const Bundle& bundle) {
    for (const auto& [name, content] : bundle) {
      std::error_code clashes;
      fs::create_directories((path / name).parent_path(), clashes);
      std::ofstream(path / name, std::ios::binary) << content;
    }
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / ("stretto-fuzz-" + std::to_string(getpid()));
};

std::vector<Tensor> made_up_inputs(const Engine& engine, int64_t free_size) {
  std::vector<Tensor> inputs;
  for (const Port& port : engine.inputs()) {
    Shape shape;
    for (const Dimension& axis : port.shape.value_or(std::vector<Dimension>(2, {-1, "any"}))) {
      shape.push_back(axis.is_free() ? free_size : axis.size);
    }
    if (cli::element_count(shape) > kMaxInputElements) throw Error(ErrorKind::kLimit, "an input is too large to try");
    inputs.push_back(cli::generate(port.dtype, shape, [](size_t i) { return static_cast<double>((i + 1) % 2); }));
  }
  return inputs;
}

template <typename Step>
bool succeeds(const Step& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kInternal) throw;
    return false;
  }
}

/// A run that fails must leave the engine fit for the next.
void run(const Engine& engine, const Bundle& bundle) {
  if (const auto example = std::ranges::find(bundle, kExample, &Member::name); example != bundle.end()) {
    std::vector<Tensor> inputs;
    for (const cli::NamedTensor& input : cli::decode_npz(example->content)) inputs.push_back(input.tensor);
    succeeds([&] { engine.run(inputs); });
  }
  for (const int64_t free_size : {3, 0}) succeeds([&] { engine.run(made_up_inputs(engine, free_size)); });
  engine.summary();
}

void use_bytes(const std::string& model, const Bundle& bundle, const Options& options = strict_options()) {
  run(Engine::load_memory(std::as_bytes(std::span(model)), options), bundle);
}

void use_file(const Bundle& bundle) { use_bytes(bundle[0].content, bundle); }

void use_archive(const Bundle& bundle) {
  Bundle members = bundle;
  std::erase_if(members, [](const Member& member) { return member.name == kExample; });
  use_bytes(zipped(members), bundle);
}

void use_folder(const Bundle& bundle) { run(Engine::load(Folder(bundle).path, strict_options()), bundle); }

/// Puts the header's length and checksum right first, as docs/engine-files.md lays them out.
void use_engine_file(const Bundle& bundle) {
  constexpr size_t kChecksumAt = 8;
  constexpr size_t kSizeAt = 16;
  std::string file = bundle[0].content;
  if (const uint64_t size = file.size(); size >= kSizeAt + sizeof size) {
    std::memcpy(&file[kSizeAt], &size, sizeof size);
    const uint64_t checksum = XXH3_64bits(&file[kSizeAt], size - kSizeAt);
    std::memcpy(&file[kChecksumAt], &checksum, sizeof checksum);
  }
  use_bytes(file, bundle);
}

void use_ranges(const Bundle& bundle) {
  const Folder folder(bundle);
  Options options = strict_options();
  options.ranges = folder.path / "ranges";
  use_bytes(bundle[0].content, bundle, options);
}

void use_arrays(const Bundle& bundle) {
  const std::string& file = bundle[0].content;
  if (cli::is_npz(file)) {
    cli::decode_npz(file);
  } else if (cli::is_npy(file)) {
    cli::encode_npy(cli::decode_npy(file));
  } else {
    cli::decode_tensor_proto(file);
  }
}

}  // namespace

std::span<const Target> targets() {
  static const auto kTargets = std::to_array<Target>({
      {"onnx", {"model"}, use_file},
      {"pickle", {".pkl"}, use_archive},
      {"torchscript", {".py"}, use_archive},
      {"pt2", {".json"}, use_archive},
      {"zip", {"model"}, use_file},
      {"graphdef", {"model"}, use_file},
      {"saved_model", {".pb"}, use_folder},
      {"checkpoint", {".index", "00001", "00002"}, use_folder},
      {"keras", {"config.json"}, use_archive},
      {"paddle_legacy", {".pdmodel", ".pdiparams"}, use_folder},
      {"paddle_json", {".json", ".pdiparams"}, use_folder},
      {"engine_file", {"model"}, use_engine_file},
      {"ranges", {"ranges"}, use_ranges},
      {"arrays", {"array"}, use_arrays},
  });
  return kTargets;
}

const Target& target_named(std::string_view name) {
  const auto found = std::ranges::find(targets(), name, &Target::name);
  if (found == targets().end()) throw std::invalid_argument("there is no target \"" + std::string(name) + '"');
  return *found;
}

bool exercise(const Target& target, std::string_view input) {
  const Bundle bundle = split(input);
  return !bundle.empty() && succeeds([&] { target.use(bundle); });
}

}  // namespace stretto::fuzz
