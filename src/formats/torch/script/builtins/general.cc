// Finds a builtin, and has those that take any value: identity, exceptions, ranges, and what inference ignores.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "formats/torch/script/builtins.h"

namespace stretto::torch::script {
namespace {

Item nothing(Machine& /*m*/, const Items& /*in*/) { return None(); }
Item first(Machine& /*m*/, const Items& in) { return in[0]; }
Item device(Machine& /*m*/, const Items& /*in*/) { return Device(); }
Item device_type(Machine& /*m*/, const Items& /*in*/) { return std::string("cpu"); }

Item is(Machine& m, const Items& in) {
  for (const auto& [x, other] : {std::pair(&in[0], &in[1]), std::pair(&in[1], &in[0])}) {
    const auto* unknown = as_object<Unknown>(*x);
    if (unknown != nullptr && (unknown->traits.may_be_none || !other->is<None>())) m.settle(*x, "a value");
  }
  return identical(in[0], in[1]);
}

Item is_not(Machine& m, const Items& in) { return !*is(m, in).as<bool>(); }

Item unwrap_optional(Machine& /*m*/, const Items& in) {
  if (in[0].is<None>()) throw invalid("a value that must not be None is None");
  return in[0];
}

// (message, qualified class?)
Item raise(Machine& m, const Items& in) {
  std::string message = display(m, in[0]);
  if (const std::string* type = in.size() > 1 ? in[1].as<std::string>() : nullptr) {
    message = type->substr(type->rfind('.') + 1) + ": " + message;
  }
  if (message.ends_with(": ")) message.resize(message.size() - 2);
  const Error error = invalid("the model raises {}", escape(message));
  throw m.place().empty() ? error : error.within("module " + quote(m.place()));
}

// (start, end, step)
Item range_length(Machine& m, const Items& in) {
  const int64_t step = m.integer(in[2], "the step of a range");
  if (step == 0) throw invalid("the step of a range is 0");
  const Item steps_back = m.call("aten::floordiv", {m.call("aten::sub", {in[0], in[1]}), step});
  return m.call("prim::max", {m.call("aten::neg", {steps_back}), 0});
}

// (iteration, start, step)
Item derive_index(Machine& m, const Items& in) {
  return m.call("aten::add", {in[1], m.call("aten::mul", {in[0], in[2]})});
}

Item range_list(Machine& m, const Items& in) {
  const int64_t count = std::max<int64_t>(m.integer(in[0], "the length of a range"), 0);
  m.spend(count);
  return size_list(to_shape(iota(0, count)));
}

Item divmod(Machine& m, const Items& in) {
  return make_tuple({m.call("aten::floordiv", in), m.call("aten::remainder", in)});
}

Item to_text(Machine& m, const Items& in) { return m.call("aten::format", {std::string("{}"), in[0]}); }

Item to_character(Machine& m, const Items& in) {
  const int64_t code = m.integer(in[0], "a character's code");
  if (code < 0 || code > 127) throw unsupported("chr() is only supported for ASCII");
  return std::string(1, static_cast<char>(code));
}

// dict(), dict(other) and dict(pairs).
Item make_dict(Machine& m, const Items& in) {
  Item dict = m.heap().make_dict();
  if (in.empty()) return dict;
  for (const Item& pair : elements(m, in[0].is<Dict>() ? m.call("aten::items", in) : in[0])) {
    set_entry(m, dict, m.call("aten::__getitem__", {pair, 0}), m.call("aten::__getitem__", {pair, 1}));
  }
  return dict;
}

Item lost_weights(Machine& /*m*/, const Items& /*in*/) {
  throw unsupported(
      "the model was optimised for oneDNN, whose weights PyTorch leaves out of the file; save it after "
      "torch.jit.freeze, but before torch.jit.optimize_for_inference");
}

// (x, weights, bias, stride, padding, dilation, groups)
Item convolve_relu(Machine& m, const Items& in) {
  return m.call("aten::relu", {m.call("aten::convolution",
                                      {in[0], in[1], in[2], in[3], in[4], in[5], false, make_list({0}), in[6]})});
}

// (x, weights, z, alpha, bias, stride, padding, dilation, groups)
Item convolve_add_relu(Machine& m, const Items& in) {
  const Item y = m.call("aten::convolution", {in[0], in[1], in[4], in[5], in[6], in[7], false, make_list({0}), in[8]});
  return m.call("aten::relu", {m.invoke("aten::add", {{y, in[2]}, {{"alpha", in[3].is<None>() ? Item(1) : in[3]}}})});
}

constexpr auto kGeneral = std::to_array<Builtin>({
    {"aten::__is__", 2, is},
    {"aten::__isnot__", 2, is_not},
    {"aten::__range_length", 3, range_length},
    {"aten::__derive_index", 3, derive_index},
    {"aten::_unwrap_optional", 1, unwrap_optional},
    {"aten::chr", 1, to_character},
    {"aten::cudnn_convolution_add_relu", 9, convolve_add_relu},
    {"aten::cudnn_convolution_relu", 7, convolve_relu},
    {"aten::device", 1, device},
    {"aten::dict", 0, make_dict},
    {"aten::divmod", 2, divmod},
    {"aten::list_with_default", 1, first},
    {"aten::set_grad_enabled", 1, nothing},
    {"aten::Size", 1, first},
    {"aten::str", 1, to_text},
    {"aten::to_dense", 1, first},
    {"aten::to_mkldnn", 1, first},
    {"aten::wait", 1, first},
    {"aten::warn", 0, nothing},
    {"prim::awaitable_nowait", 1, first},
    {"prim::awaitable_wait", 1, first},
    {"prim::ConstantMKLDNNTensor", 0, lost_weights},
    {"prim::index", 1, nothing},
    {"prim::Print", 0, nothing},
    {"prim::RaiseException", 1, raise},
    {"prim::rangelist", 1, range_list},
    {"prim::type", 1, device_type},
    {"prim::unchecked_unwrap_optional", 1, first},
    {"profiler::_record_function_enter", 0, nothing},
    {"profiler::_record_function_enter_new", 0, nothing},
    {"profiler::_record_function_exit", 0, nothing},
});

/// An element of a ModuleList or a ModuleDict.
Item submodule(Machine& m, const Items& in) {
  const auto* container = as_object<Instance>(in[0]);
  if (container == nullptr) throw invalid("{} cannot be indexed", describe(in[0]));
  const Item name = in[1].number_type() ? std::to_string(m.integer(in[1], "the index of a module")) : text(m, in[1]);
  return m.call("aten::__getitem__", {container->attributes, name});
}

/// For None, devices, enums and modules.
constexpr auto kOnOthers = std::to_array<Builtin>({
    {"aten::__getitem__", 2, submodule},
    {"aten::eq", 2, are_equal},
    {"aten::ne", 2, not_equal},
});

std::span<const Builtin> builtins_of(const Item& receiver) {
  if (receiver.elements() != nullptr) return sequence_builtins();
  if (receiver.is<Dict>()) return dict_builtins();
  if (receiver.is<std::string>() || as_object<Message>(receiver) != nullptr) return string_builtins();
  const bool is_object = as_object<Global>(receiver) != nullptr || as_object<Instance>(receiver) != nullptr;
  return is_object || receiver.is<None>() || receiver.is<Device>() ? kOnOthers : std::span<const Builtin>();
}

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found != table.end() ? &*found : nullptr;
}

Item both(Machine& m, const Item& a, const Item& b) {
  if (const auto* flag = a.as<bool>()) return *flag ? b : a;
  if (const auto* flag = b.as<bool>()) return *flag ? a : b;
  return m.call("aten::__and__", {a, b});
}

Item equal_dicts(Machine& m, const Item& a, const Item& b) {
  Item all = entries(m, a).size() == entries(m, b).size();
  for (const auto& [key, value] : entries(m, a)) {
    const Item* other = find_entry(m, b, key);
    all = both(m, all, other != nullptr ? equal(m, value, *other) : false);
  }
  return all;
}

}  // namespace

std::span<const Builtin> general_builtins() { return kGeneral; }

const Builtin* find_builtin(std::string_view name, const Items& arguments) {
  const Builtin* builtin = arguments.empty() ? nullptr : find_in(builtins_of(arguments[0]), name);
  // The one whose list may come second: 2 * [x].
  if (name == "aten::mul" && arguments.size() == 2 && arguments[1].is<List>()) {
    builtin = find_in(sequence_builtins(), name);
  }
  if (builtin == nullptr) builtin = find_in(kGeneral, name);
  if (builtin != nullptr && arguments.size() < builtin->arguments) throw invalid("{} lacks an argument", name);
  return builtin;
}

bool is_builtin(std::string_view name) {
  return std::ranges::any_of(std::array{sequence_builtins(), dict_builtins(), string_builtins(), general_builtins()},
                             [&](std::span<const Builtin> table) { return find_in(table, name) != nullptr; });
}

Item equal(Machine& m, const Item& a, const Item& b) {
  const Machine::Descent descent(m);
  if (as_object<Unknown>(a) != nullptr) return m.call("aten::eq", {a, b});
  if (as_object<Unknown>(b) != nullptr) return m.call("aten::eq", {b, a});
  if (a.number_type() && b.number_type()) return m.call("aten::eq", {a, b});
  if (a.is<TensorRef>() && b.is<TensorRef>()) return m.call("aten::Bool", {m.call("aten::eq", {a, b})});
  if (a.is<Dict>() && b.is<Dict>()) return equal_dicts(m, a, b);
  if (as_object<Message>(a) != nullptr) return equal(m, text(m, a), b);
  if (as_object<Message>(b) != nullptr) return equal(m, a, text(m, b));
  if (a.elements() == nullptr || b.elements() == nullptr) return identical(a, b);
  const Items x = elements(m, a);
  const Items y = elements(m, b);
  if (x.size() != y.size()) return false;
  Item all = true;
  for (size_t i = 0; i < x.size(); ++i) all = both(m, all, equal(m, x[i], y[i]));
  return all;
}

Item are_equal(Machine& m, const Items& pair) { return equal(m, pair[0], pair[1]); }

Item not_equal(Machine& m, const Items& pair) { return m.call("aten::__not__", {equal(m, pair[0], pair[1])}); }

}  // namespace stretto::torch::script
