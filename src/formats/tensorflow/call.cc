#include "formats/tensorflow/call.h"

#include "base/text.h"

namespace stretto::tensorflow {
namespace {

template <typename T>
T or_required(const std::optional<T>& fallback, std::string_view name) {
  if (!fallback) throw invalid("the attribute {} is missing", quote(name));
  return *fallback;
}

}  // namespace

const Item& Call::item(size_t index) const {
  if (index >= inputs_.size()) throw invalid("the operator is given too few inputs: {}", inputs_.size());
  return inputs_[index];
}

Value* Call::input(size_t index) const {
  const auto* tensor = std::get_if<Value*>(&item(index));
  return tensor != nullptr ? *tensor : expect_tensor(item(index), fmt::format("input {}", index));
}

Values Call::inputs(size_t first, size_t last) const {
  Values tensors{input(first)};
  for (size_t i = first + 1; i < std::min(last, inputs_.size()); ++i) tensors.push_back(input(i));
  return tensors;
}

Value* Call::input(size_t index, int64_t rank) const {
  Value* x = input(index);
  if (x->rank() != rank) throw invalid("input {} must have rank {}, but is {}", index, rank, describe(x->type()));
  return x;
}

Value* Call::scalar(size_t index) const { return b_.reshape(input(index), {}); }

Value* Call::indices(size_t index) const {
  Value* x = input(index);
  if (!is_integer(x->dtype())) throw invalid("input {} must hold integers, not {}", index, name(x->dtype()));
  return x->dtype() == DType::kI32 ? x : b_.cast(x, DType::kI64);
}

Shape Call::sizes(size_t index, bool natural) const {
  Shape values = b_.read_sizes(input(index), natural);
  for (const Dim& size : values) {
    if (natural && provably_less(size, 0)) throw invalid("input {} has a negative size: {}", index, to_string(values));
  }
  return values;
}

Dim Call::size(size_t index, bool natural) const {
  const Shape values = sizes(index, natural);
  if (values.size() != 1) throw invalid("input {} must be one number, not {}", index, values.size());
  return values[0];
}

Ints Call::fixed_integers(size_t index) const {
  return b_.assume_constant(indices(index), fmt::format("input {} of {}", index, kind())).to_vector<int64_t>();
}

int64_t Call::fixed_integer(size_t index) const {
  const Ints values = fixed_integers(index);
  if (values.size() != 1) throw invalid("input {} must be one number, not {}", index, values.size());
  return values[0];
}

const Attribute& Call::attribute(std::string_view name) const {
  static const Attribute absent;
  const Attribute* found = operation_.attribute(name);
  if (found != nullptr && found->is_parameter) {
    throw unsupported("the attribute {} is a parameter of a generic function", quote(name));
  }
  return found != nullptr ? *found : absent;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute& given = attribute(name);
  if (!given.integers.empty()) return given.integers[0];
  if (given.reals.empty()) return or_required(fallback, name);
  const auto whole = convert<int64_t>(given.reals[0]);
  if (static_cast<float>(whole) != given.reals[0]) throw invalid("the attribute {} is no whole number", quote(name));
  return whole;
}

float Call::real(std::string_view name, std::optional<float> fallback) const {
  const std::vector<float> values = reals(name);
  return values.empty() ? or_required(fallback, name) : values[0];
}

std::vector<float> Call::reals(std::string_view name) const {
  const Attribute& given = attribute(name);
  return given.reals.empty() ? std::vector<float>(given.integers.begin(), given.integers.end()) : given.reals;
}

std::string Call::text(std::string_view name, std::optional<std::string_view> fallback) const {
  const Attribute& given = attribute(name);
  return given.strings.empty() ? std::string(or_required(fallback, name)) : given.strings[0];
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) const {
  return has(name) ? to_dtype(integer(name)) : or_required(fallback, name);
}

DeclaredShape Call::shape(std::string_view name) const {
  const Attribute& given = attribute(name);
  return given.shapes.empty() ? std::nullopt : given.shapes[0];
}

Error Call::unknown_choice(std::string_view name) const {
  return unsupported("{} = {} is not supported", name, quote(text(name)));
}

bool Call::is_channels_first() const {
  return choice<bool>("data_format", {{"NHWC", false},
                                      {"NDHWC", false},
                                      {"CHANNELS_LAST", false},
                                      {"NCHW", true},
                                      {"NCDHW", true},
                                      {"CHANNELS_FIRST", true}});
}

}  // namespace stretto::tensorflow
