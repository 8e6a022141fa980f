// Reads the files named on the command line and matches them to a model's inputs.
#include "cli/feeds.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <variant>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/files/npy.h"
#include "cli/files/npz.h"
#include "cli/files/tensor_proto.h"

namespace stretto::cli {
namespace {

// An array or picture from a file.
struct Value {
  std::string input;  // empty where its position decides
  std::string origin;
  std::variant<Tensor, Picture> content;
};

// As in TensorFlow, "x" and "x:0" stand for each other.
auto find_port(const std::vector<Port>& ports, const std::string& name) {
  if (const auto exact = std::ranges::find(ports, name, &Port::name); exact != ports.end()) return exact;
  return std::ranges::find_if(ports,
                              [&](const Port& port) { return port.name == name + ":0" || port.name + ":0" == name; });
}

bool has_port(const std::vector<Port>& ports, const std::string& name) { return find_port(ports, name) != ports.end(); }

// `role` is "input" or "output".
std::string list_ports(const std::vector<Port>& ports, std::string_view role) {
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(fmt::format("\"{}\"", port.name));
  return ports.empty() ? "it takes none" : fmt::format("its {}s are {}", role, fmt::join(names, ", "));
}

// Splits NAME=FILE. Names and paths may both contain '=', so an input's name or an existing file settles where.
std::pair<std::string, std::string> split_argument(const std::string& argument, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (argument.starts_with(port.name + '=')) return {port.name, argument.substr(port.name.size() + 1)};
  }
  const size_t equals = argument.find('=');
  std::error_code unreadable;
  if (equals == std::string::npos || std::filesystem::exists(argument, unreadable)) return {"", argument};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

// np.savez calls its positional arguments arr_0, arr_1, ...
std::vector<Value> archive_values(const std::string& input, const std::string& path, std::vector<NamedTensor> arrays,
                                  const std::vector<Port>& ports) {
  const auto origin = [&](std::string_view name) { return fmt::format("{}, array \"{}\"", path, name); };
  if (arrays.empty()) fail("the archive holds no arrays");
  if (!input.empty()) {
    const auto chosen = arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, input, &NamedTensor::name);
    if (chosen == arrays.end()) fail("it holds {} arrays, and none is called \"{}\"", arrays.size(), input);
    return {{input, origin(chosen->name), chosen->tensor}};
  }
  std::vector<Value> values;
  for (size_t position = 0;; ++position) {
    const auto next = std::ranges::find(arrays, fmt::format("arr_{}", position), &NamedTensor::name);
    if (next == arrays.end() || has_port(ports, next->name)) break;
    values.push_back({"", origin(next->name), next->tensor});
    arrays.erase(next);
  }
  for (const auto& [name, tensor] : arrays) values.push_back({name, origin(name), tensor});
  return values;
}

// The content tells the format.
std::vector<Value> read_values(const std::string& input, const std::string& path, const std::vector<Port>& ports) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) fail("the file is empty");
  if (is_npz(bytes)) return archive_values(input, path, decode_npz(bytes), ports);

  std::vector<Value> values(1, {input, path, {}});
  Value& value = values.front();
  if (is_npy(bytes)) {
    value.content = decode_npy(bytes);
  } else if (is_png(bytes)) {
    value.content = decode_png(bytes);
  } else if (is_jpeg(bytes)) {
    value.content = decode_jpeg(bytes);
  } else if (const std::optional<NamedTensor> proto = decode_tensor_proto(bytes)) {
    value.content = proto->tensor;
    if (input.empty() && has_port(ports, proto->name)) value.input = proto->name;
  } else {
    fail("it is not a .npy or .npz file, a whole ONNX TensorProto, a PNG or a JPEG");
  }
  return values;
}

// For each port, its value or null.
std::vector<const Value*> assign(const std::vector<Value>& values, const std::vector<Port>& ports,
                                 std::string_view role) {
  std::vector<const Value*> assigned(ports.size());
  for (const Value& value : values) {
    if (value.input.empty()) continue;
    const auto port = find_port(ports, value.input);
    if (port == ports.end())
      fail("{}: the model has no {} \"{}\"; {}", value.origin, role, value.input, list_ports(ports, role));
    const Value*& slot = assigned[port - ports.begin()];
    if (slot) fail_usage("{} \"{}\" is given twice: by {} and by {}", role, value.input, slot->origin, value.origin);
    slot = &value;
  }
  for (const Value& value : values) {
    if (!value.input.empty()) continue;
    const auto slot = std::ranges::find(assigned, nullptr);
    if (slot == assigned.end())
      fail("{}: the model has no {} left for it; {}", value.origin, role, list_ports(ports, role));
    *slot = &value;
  }
  return assigned;
}

// NumPy saves float64 and int64 unless told otherwise. Any other mismatch is a mistake, which the engine reports.
bool may_convert(DType from, DType to) {
  return from != to && ((from == DType::kFloat64 && is_float(to)) ||
                        (from == DType::kFloat32 && to == DType::kBFloat16) || (is_integer(from) && is_integer(to)));
}

Feed to_feed(const Value& value, const Port& port, const PictureOptions& options) {
  if (const auto* picture = std::get_if<Picture>(&value.content)) {
    const auto [tensor, steps] = to_input(*picture, port, options);
    return {port.name, tensor, fmt::format("{} ({})", value.origin, steps)};
  }
  const auto& tensor = std::get<Tensor>(value.content);
  // An input without a type of its own takes any, but few models want NumPy's default.
  const DType wanted = port.typed ? port.dtype : tensor.dtype() == DType::kFloat64 ? DType::kFloat32 : tensor.dtype();
  if (!may_convert(tensor.dtype(), wanted)) return {port.name, tensor, value.origin};
  return {port.name, convert(tensor, wanted),
          fmt::format("{} (converted from {})", value.origin, dtype_name(tensor.dtype()))};
}

std::vector<Value> read_files(const std::vector<std::string>& files, const std::vector<Port>& ports) {
  std::vector<Value> values;
  for (const std::string& argument : files) {
    const auto named = split_argument(argument, ports);
    std::ranges::move(concerning(named.second, [&] { return read_values(named.first, named.second, ports); }),
                      std::back_inserter(values));
  }
  return values;
}

}  // namespace

std::vector<Feed> read_feeds(const InputArguments& arguments, const std::vector<Port>& ports) {
  const std::vector<Value> values = read_files(arguments.files, ports);
  const auto is_picture = [](const Value& value) { return std::holds_alternative<Picture>(value.content); };
  if (!arguments.picture.is_default() && std::ranges::none_of(values, is_picture)) {
    fail_usage("--mean, --std, --pixel-range and --bgr apply to pictures, and no input is one");
  }

  std::vector<Feed> feeds;
  const std::vector<const Value*> assigned = assign(values, ports, "input");
  for (size_t i = 0; i < ports.size(); ++i) {
    if (const Value* value = assigned[i]) {
      feeds.push_back(concerning(value->origin, [&] { return to_feed(*value, ports[i], arguments.picture); }));
    }
  }
  return feeds;
}

std::vector<Tensor> read_expected(const std::vector<std::string>& files, const std::vector<Port>& outputs) {
  const std::vector<Value> values = read_files(files, outputs);
  std::vector<Tensor> expected;
  for (const Value* value : assign(values, outputs, "output")) {
    const Tensor* tensor = value ? std::get_if<Tensor>(&value->content) : nullptr;
    if (value && !tensor) fail("{}: an expected output must be an array, not a picture", value->origin);
    expected.push_back(tensor ? *tensor : Tensor());
  }
  return expected;
}

Inputs to_inputs(const std::vector<Feed>& feeds) {
  std::vector<Inputs::Named> named;
  for (const Feed& feed : feeds) named.emplace_back(feed.name, feed.tensor);
  return named;
}

void print_feeds(const std::vector<Feed>& feeds) {
  for (const auto& [name, tensor, origin] : feeds) {
    fmt::print("input  {}: {} from {}\n", printable(name), type_text(tensor), printable(origin));
  }
}

Json describe_feeds(const std::vector<Feed>& feeds) {
  Json described = Json::array();
  for (const auto& [name, tensor, origin] : feeds) {
    described.push_back(describe(name, tensor));
    described.back()["origin"] = origin;
  }
  return described;
}

}  // namespace stretto::cli
