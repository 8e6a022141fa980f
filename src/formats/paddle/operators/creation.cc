// Constants, ranges, and what follows from a tensor's shape.
#include <array>
#include <charconv>

#include "formats/paddle/operators.h"
#include "ir/composites/indexing.h"
#include "ir/composites/shapes.h"

namespace stretto::paddle {
namespace {

constexpr Key kShape = "ShapeTensor|ShapeTensorList|shape";

template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// A legacy file has the number as a float32, and also as text, which is exact.
Value* fill_value(Builder& b, const Call& c, DType dtype) {
  const std::string text = c.has("ValueTensor") ? "" : c.text("str_value", "");
  if (const auto whole = parse_number<int64_t>(text)) return b.constant(Tensor::of<int64_t>(dtype, {}, {*whole}));
  if (const auto number = parse_number<double>(text)) return b.scalar(dtype, *number);
  return c.scalar("ValueTensor|value", dtype, c.kind().starts_with("ones") ? 1 : 0);
}

Items fill(Builder& b, const Call& c) {
  return b.expand(fill_value(b, c, c.dtype("dtype", DType::kF32)), c.sizes(kShape, true));
}

Items fill_like(Builder& b, const Call& c) {
  const Value* x = c.input("X");
  return b.expand(fill_value(b, c, c.dtype("dtype", x->dtype())), x->shape());
}

Items fill_for_batch(Builder& b, const Call& c) {
  const Item input = c.item("Input");
  const auto* dense = std::get_if<Dense>(&input);
  const int64_t from = c.integer("input_dim_idx", 0);
  const bool counts_sequences = dense != nullptr && dense->lod != nullptr && from == 0;
  Shape shape = c.sizes("shape");
  shape[normalize_axis(c.integer("output_dim_idx", 0), std::ssize(shape))] =
      counts_sequences ? dense->lod->size(0) - 1 : c.input("Input")->size(from);
  return b.expand(fill_value(b, c, c.dtype("dtype", DType::kF32)), std::move(shape));
}

Items integer_list(Builder& /*b*/, const Call& c) { return c.vector("value", c.dtype("dtype")); }

Items listed_values(Builder& b, const Call& c) {
  constexpr Key kValues = "values|fp32_values|fp64_values|int32_values|int64_values|bool_values";
  return reshape_inferring(b, c.vector(kValues, c.dtype("dtype")), c.sizes("shape"));
}

Items range(Builder& b, const Call& c) {
  const DType dtype = c.dtype("dtype", c.input("Start")->dtype());
  return arange(b, c.scalar("Start", dtype), c.scalar("End", dtype), c.scalar("Step", dtype));
}

Items linspace(Builder& b, const Call& c) {
  const DType dtype = c.dtype("dtype", DType::kF32);
  const Dim count = b.read_sizes(c.scalar("Num", DType::kI64), true).at(0);
  Value* start = b.cast(c.scalar("Start", dtype), DType::kF64);
  Value* span = b.sub(b.cast(c.scalar("Stop", dtype), DType::kF64), start);
  Value* offsets = b.div(b.mul(b.cast(b.iota(count), DType::kF64), span), b.size(max(count - 1, 1), DType::kF64));
  return b.cast(b.add(start, offsets), dtype);
}

Items eye(Builder& b, const Call& c) {
  const Dim rows = b.read_sizes(c.scalar("num_rows", DType::kI64), true).at(0);
  const Dim columns = b.read_sizes(c.scalar("num_columns", DType::kI64, -1)).at(0);
  return b.cast(b.equal(diagonal_offsets(b, rows, columns == -1 ? rows : columns), 0), c.dtype("dtype", DType::kF32));
}

Items meshgrid(Builder& b, const Call& c) {
  Values axes = c.inputs("X");
  Shape shape;
  for (const Value* x : axes) shape.push_back(product(x->shape()));
  for (int64_t i = 0; i < std::ssize(axes); ++i)
    axes[i] = b.expand(align_to_axis(b, axes[i], i, std::ssize(axes)), shape);
  return {axes};
}

template <DType Element>
Items shape(Builder& b, const Call& c) {
  return b.sizes(c.input("Input")->shape(), Element);
}

Items count(Builder& b, const Call& c) { return b.size(product(c.input("Input")->shape())); }
Items is_empty(Builder& b, const Call& c) { return b.size(is_equal(product(c.input("X")->shape()), 0), DType::kBool); }

constexpr auto kOperators = std::to_array<Operator>({
    {"assign_value", "assign_value", "-> Out", listed_values},
    {"eye", "eye", "num_rows num_columns -> Out", eye},
    {"fill_any_like fill_zeros_like fill_any", "full_like ones_like zeros_like empty_like fill", "X ValueTensor -> Out",
     fill_like},
    {"fill_constant", "full ones zeros", "-> Out", fill},
    {"empty", "empty", "ShapeTensor -> Out", fill},
    {"", "full_with_tensor", "ValueTensor ShapeTensor -> Out", fill},
    {"fill_constant_batch_size_like", "full_batch_size_like", "Input -> Out", fill_for_batch, LodUse::kConsumes},
    {"full_int_array", "full_int_array", "-> Out", integer_list},
    {"is_empty", "is_empty", "X -> Out", is_empty},
    {"linspace", "linspace", "Start Stop Num -> Out", linspace},
    {"meshgrid", "meshgrid", "X -> Out", meshgrid},
    {"range", "arange", "Start End Step -> Out", range},
    {"shape", "shape", "Input -> Out", shape<DType::kI32>},
    {"shape64", "shape64", "Input -> Out", shape<DType::kI64>},
    {"size", "numel", "Input -> Out", count},
});

}  // namespace

Operators creation_operators() { return kOperators; }

}  // namespace stretto::paddle
