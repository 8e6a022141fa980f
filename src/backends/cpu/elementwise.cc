// Elementwise operators and chains of them. The result is made a block at a time: operands that are broadcast are
// spread out into buffers, and then each step runs over dense rows that stay in L1.
#include <algorithm>

#include "backends/cpu/int8/grids.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/byte_rows.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/typed_rows.h"

namespace stretto::cpu {
namespace {

// Long enough to hide the cost of a call for each step, and short enough for a chain's buffers to share L1.
constexpr int64_t kBlock = 1024;
constexpr int64_t kBufferBytes = kBlock * sizeof(double);
constexpr size_t kMaxOperands = 3;

struct Step {
  RowFunction function;
  op::Unary unary;
  Ints operands;  ///< Numbered as in op::Chain.
};

class Elementwise {
 public:
  Elementwise(std::vector<Step> steps, const Site& site, Scratch& scratch)
      : steps_(std::move(steps)), outer_(site.outputs[0].shape(), strides_of(site), 2) {
    const auto [columns, column_steps] = outer_.take_innermost();
    const auto [rows, row_steps] = outer_.take_innermost();
    rows_ = rows;
    columns_ = columns;
    block_columns_ = std::min(columns, kBlock);
    block_rows_ = std::min(rows, kBlock / block_columns_);
    for (size_t i = 0; i < site.inputs.size(); ++i) {
      const Steps layout{row_steps[i], column_steps[i]};
      const bool dense = (columns == 1 || layout.column == 1) && (block_rows_ == 1 || layout.row == columns);
      inputs_.push_back({layout, size_of(site.inputs[i].dtype()), dense});
    }
    out_size_ = size_of(site.outputs[0].dtype());
    const auto values = static_cast<int64_t>(inputs_.size() + steps_.size());
    slots_ = scratch.add<Slot>(values, site.threads);
    buffers_ = scratch.add<std::byte>(values * kBufferBytes, site.threads);
  }

  void operator()(const Frame& frame) const {
    const int64_t across = ceil_div(columns_, block_columns_);
    const int64_t blocks = ceil_div(rows_, block_rows_) * across;
    const int64_t cycles = block_rows_ * block_columns_ * std::ssize(steps_) / 2;
    frame.team.for_ranges(outer_.count() * blocks, cycles, [&](int64_t begin, int64_t end, int thread) {
      std::fill_n(slots_.in(frame, thread), inputs_.size(), Slot{});
      for (int64_t index = begin; index < end; ++index) {
        run_block(frame, thread, index / blocks, index % blocks / across * block_rows_,
                  index % across * block_columns_);
      }
    });
  }

 private:
  struct Input {
    Steps layout;
    int64_t size;
    bool dense;  ///< A block of it can be read in place.
  };

  /// Where a value of the current block is, and what its buffer holds: most broadcasts repeat from block to block.
  struct Slot {
    const void* data = nullptr;
    const std::byte* source = nullptr;
    int64_t count = 0;
  };

  static std::vector<Ints> strides_of(const Site& site) {
    std::vector<Ints> strides;
    for (const Tensor& input : site.inputs) strides.push_back(broadcast_strides(input.shape(), site.outputs[0].rank()));
    return strides;
  }

  void run_block(const Frame& frame, int thread, int64_t outer, int64_t row, int64_t column) const {
    const int64_t height = std::min(block_rows_, rows_ - row);
    const int64_t width = std::min(block_columns_, columns_ - column);
    const int64_t count = height * width;
    Slot* const slots = slots_.in(frame, thread);
    Slot* slot = slots;
    std::byte* buffer = buffers_.in(frame, thread);

    for (size_t i = 0; i < inputs_.size(); ++i, ++slot, buffer += kBufferBytes) {
      const auto& [layout, size, dense] = inputs_[i];
      const int64_t offset = outer_.offset(i, outer) + (row * layout.row) + (column * layout.column);
      const std::byte* source = frame.input<std::byte>(i) + (offset * size);
      if (dense) {
        slot->data = source;
      } else if (slot->source != source || slot->count < count) {
        copy_matrix(source, layout, buffer, {width, 1}, height, width, size);
        *slot = {buffer, source, count};
      }
    }
    std::byte* out = frame.output<std::byte>() + (((((outer * rows_) + row) * columns_) + column) * out_size_);
    for (const Step& step : steps_) {
      const void* operands[kMaxOperands] = {};
      std::ranges::transform(step.operands, operands, [&](int64_t value) { return slots[value].data; });
      std::byte* result = &step == &steps_.back() ? out : buffer;
      step.function(operands, result, count, step.unary);
      (slot++)->data = result;
      buffer += count * std::max<int64_t>(out_size_, sizeof(float));
    }
  }

  std::vector<Step> steps_;
  LoopNest outer_;
  std::vector<Input> inputs_;
  int64_t rows_;
  int64_t columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t out_size_;
  Scratch::Part<Slot> slots_;
  Scratch::Part<std::byte> buffers_;
};

/// The steps read the first `operands` of the node's inputs, or all.
Kernel elementwise(std::string_view name, std::vector<Step> steps, size_t operands = SIZE_MAX) {
  return {[name, steps = std::move(steps), operands](const Site& site) -> Call {
    Scratch scratch;
    Elementwise run(steps,
                    {site.op, site.inputs.first(std::min(operands, site.inputs.size())), site.outputs, site.threads},
                    scratch);
    return {name, std::move(run), scratch.bytes()};
  }};
}

Step make_step(Isa isa, const op::Unary& unary, DType dtype, Ints operands) {
  return {unary_row(isa, unary.fn, dtype), unary, std::move(operands)};
}

Step make_step(Isa isa, const op::Binary& binary, DType dtype, Ints operands) {
  return {binary_row(isa, binary.fn, dtype), {}, std::move(operands)};
}

/// `renumber` gives the number by which these steps know each of the chain's values.
void add_steps(Isa isa, const op::Chain& chain, const std::function<int64_t(int64_t)>& renumber,
               std::vector<Step>& steps) {
  for (const op::Chain::Step& step : chain.steps) {
    Ints operands = step.operands;
    std::ranges::transform(operands, operands.begin(), renumber);
    steps.push_back(std::visit([&](const auto& kind) { return make_step(isa, kind, DType::kF32, operands); }, step.op));
  }
}

/// A Quantize or Dequantize of bytes of this type.
MaybeKernel convert_bytes(std::string_view name, const Node& node, DType dtype, const RowFunction (&on_grid)[2],
                          const RowFunction (&each)[2]) {
  const bool is_signed = dtype == DType::kI8;
  if (const std::optional<Grid> grid = grid_of(dtype, node.input(1), node.input(2))) {
    return elementwise(name, {{on_grid[is_signed], grid->attributes(), {0}}}, 1);
  }
  return elementwise(name, {{each[is_signed], {}, iota(0, std::ssize(node.inputs()))}});
}

}  // namespace

MaybeKernel lower(const op::Unary& op, const Node& node, Machine& machine) {
  return elementwise("unary", {make_step(machine.isa, op, node.input(0)->dtype(), {0})});
}

MaybeKernel lower(const op::Binary& op, const Node& node, Machine& machine) {
  return elementwise("binary", {make_step(machine.isa, op, node.input(0)->dtype(), {0, 1})});
}

MaybeKernel lower(const op::Select& /*op*/, const Node& node, Machine& /*machine*/) {
  return elementwise("select", {{select_row(node.output()->dtype()), {}, {0, 1, 2}}});
}

MaybeKernel lower(const op::Cast& op, const Node& node, Machine& /*machine*/) {
  return elementwise("cast", {{cast_row(node.input(0)->dtype(), op.to), {}, {0}}});
}

MaybeKernel lower(const op::Chain& op, const Node& node, Machine& machine) {
  if (!is_f32(node)) return std::nullopt;
  std::vector<Step> steps;
  add_steps(machine.isa, op, std::identity(), steps);
  return elementwise("chain", std::move(steps));
}

MaybeKernel lower(const op::Quantize& op, const Node& node, Machine& machine) {
  const ByteKernels& kernels = byte_kernels(machine.isa);
  return convert_bytes("quantize", node, op.to, kernels.quantize, kernels.quantize_each);
}

MaybeKernel lower(const op::Dequantize& /*op*/, const Node& node, Machine& machine) {
  const ByteKernels& kernels = byte_kernels(machine.isa);
  return convert_bytes("dequantize", node, node.input(0)->dtype(), kernels.dequantize, kernels.dequantize_each);
}

MaybeKernel lower_quantized_chain(const Node& node, Machine& machine) {
  const auto& op = *node.as<op::Quantized>();
  const ByteKernels& kernels = byte_kernels(machine.isa);
  const std::vector<Coded> coded = coded_operands(op, node.inputs());
  std::vector<Step> steps;
  const auto last_value = [&] { return op.operands + std::ssize(steps) - 1; };

  Ints real;
  for (int64_t i = 0; i < op.operands; ++i) {
    const std::optional<Grid> grid = grid_of(coded[i]);
    if (!grid) return std::nullopt;
    if (grid->is_bytes()) steps.push_back({kernels.dequantize[grid->flip() != 0], grid->attributes(), {i}});
    real.push_back(grid->is_bytes() ? last_value() : i);
  }
  const auto renumber = [&, shift = std::ssize(steps)](int64_t value) {
    return value < op.operands ? real[value] : value + shift;
  };
  add_steps(machine.isa, std::get<op::Chain>(op.op), renumber, steps);
  const std::optional<Grid> result = grid_of(op.to, coded.back().scale, coded.back().zero_point);
  if (!result) return std::nullopt;
  if (result->is_bytes())
    steps.push_back({kernels.quantize[result->flip() != 0], result->attributes(), {last_value()}});
  return elementwise("chain_int8", std::move(steps), op.operands);
}

}  // namespace stretto::cpu
