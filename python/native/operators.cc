#include "operators.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

namespace stretto::python {
namespace {

void copy(const Tensor& from, const Tensor& to) {
  if (to.size() > 0) std::memcpy(to.data(), from.data(), to.byte_size());
}

// Python code may keep an array for longer than a callback's tensor lasts.
nb::object to_copied_array(const Tensor& tensor) {
  const Tensor copied = Tensor::zeros(tensor.dtype(), tensor.shape());
  copy(tensor, copied);
  return to_array(copied);
}

nb::object to_type(const Tensor& tensor) { return nb::make_tuple(static_cast<int>(tensor.dtype()), tensor.shape()); }

// Only the fallback's shape rule ever sees data.
nb::object to_array_or_type(const Tensor& tensor) { return tensor.data() ? to_copied_array(tensor) : to_type(tensor); }

nb::list call_inputs(const Call& call, nb::object (*convert)(const Tensor&)) {
  nb::list inputs;
  for (size_t i = 0; i < call.input_count(); ++i) inputs.append(call.input(i) ? convert(call.input(i)) : nb::none());
  return inputs;
}

nb::dict call_attributes(const Call& call) {
  nb::dict attributes;
  for (const auto& [name, value] : call.attributes()) {
    const auto* text = std::get_if<std::string>(&value);
    attributes[to_text(name)] = text ? to_text(*text) : to_copied_array(std::get<Tensor>(value));
  }
  return attributes;
}

// Runs Python code from any thread. Its exception becomes the reason of the failure.
template <class Function>
auto with_gil(Function function) {
  const nb::gil_scoped_acquire acquire;
  try {
    return function();
  } catch (const nb::python_error& error) {
    const auto reason = nb::module_::import_("stretto._errors").attr("note_cause")(error.value());
    throw Error(ErrorKind::kBadInput, nb::cast<std::string>(reason));
  }
}

}  // namespace

Operator to_operator(nb::handle adapter) {
  const auto shape_rule = [adapter](const Call& call) {
    return with_gil([&] {
      const nb::object declared =
          adapter.attr("shape_rule")(call_inputs(call, to_array_or_type), call_attributes(call));
      std::vector<TensorType> types;
      for (const nb::handle type : declared) {
        types.push_back({static_cast<DType>(nb::cast<int>(type[0])), nb::cast<Shape>(type[1])});
      }
      return types;
    });
  };
  const auto kernel = [adapter](const Call& call) {
    with_gil([&] {
      nb::list types;
      for (size_t i = 0; i < call.output_count(); ++i) types.append(to_type(call.output(i)));
      const nb::object results =
          adapter.attr("kernel")(call_inputs(call, to_copied_array), call_attributes(call), types);
      Buffers buffers(call.output_count());
      for (size_t i = 0; i < call.output_count(); ++i) copy(buffers.wrap(results[i]), call.output(i));
    });
  };
  return {shape_rule, kernel};
}

}  // namespace stretto::python
