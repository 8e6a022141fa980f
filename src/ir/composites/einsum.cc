#include "ir/composites/einsum.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "ir/composites/shapes.h"

namespace stretto {
namespace {

/// One for each axis. A letter is its own code, and the axes of an ellipsis count down from -1, the last one first.
using Labels = Ints;

struct Operand {
  Value* value;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

int64_t letter_count(std::string_view term) {
  return std::ssize(term) - (term.find(kEllipsis) != std::string_view::npos ? std::ssize(kEllipsis) : 0);
}

Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  const size_t ellipsis = term.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else if (const auto letter = static_cast<unsigned char>(term[i]); std::isalpha(letter) != 0) {
      labels.push_back(letter);
    } else {
      throw invalid("the term {} has more than letters and one ellipsis", quote(term));
    }
  }
  return labels;
}

std::vector<Operand> parse_operands(std::string_view terms, const Values& values) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(values)) {
    throw invalid("the terms {} do not suit {}", quote(terms), plural(std::ssize(values), "operand"));
  }
  std::vector<Operand> operands;
  for (Value* value : values) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    operands.push_back({value, parse_term(term, value->rank() - letter_count(term))});
    if (std::ssize(operands.back().labels) != value->rank()) {
      throw invalid("the term {} does not suit the shape {}", quote(term), to_string(value->shape()));
    }
  }
  return operands;
}

Labels concatenated(Labels front, const Labels& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Labels all_labels(std::span<const Operand> operands) {
  Labels labels;
  for (const Operand& operand : operands) labels = concatenated(std::move(labels), operand.labels);
  return labels;
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in alphabetical order.
Labels parse_result(std::optional<std::string_view> term, Labels used) {
  std::ranges::sort(used);
  if (term) return parse_term(*term, used.empty() ? 0 : -used[0]);
  Labels result;
  for (const int64_t label : used) {
    if (label < 0 ? !contains(result, label) : std::ranges::count(used, label) == 1) result.push_back(label);
  }
  return result;
}

Labels filter(Labels labels, const Labels& others, bool among_them) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label) != among_them; });
  return labels;
}

int64_t axis_of(const Operand& x, int64_t label) { return std::ranges::find(x.labels, label) - x.labels.begin(); }

Ints axes_of(const Operand& x, Labels labels) {
  for (int64_t& label : labels) label = axis_of(x, label);
  return labels;
}

/// Leaves one axis for each label.
Operand take_diagonals(Builder& b, Operand x) {
  for (int64_t axis = x.value->rank() - 1; axis > 0; --axis) {
    const int64_t first = axis_of(x, x.labels[axis]);
    if (first == axis) continue;
    const Dim size = x.value->size(axis);
    Value* square = merge_axes(b, b.move_axis(x.value, axis, first), first, first + 2);
    x.value = b.gather(split_axis(b, square, first, {size * size}), b.mul(b.iota(size), b.size(size + 1)), first);
    x.labels.erase(x.labels.begin() + axis);
  }
  return x;
}

Operand sum_all_but(Builder& b, const Operand& x, const Labels& kept) {
  return {b.reduce(op::ReduceFn::kSum, x.value, axes_of(x, filter(x.labels, kept, false)), false),
          filter(x.labels, kept, true)};
}

/// As [batch..., rows, columns].
Value* as_matrices(Builder& b, const Operand& x, const Labels& batch, const Labels& rows, const Labels& columns) {
  Value* y = b.transpose(x.value, axes_of(x, concatenated(concatenated(batch, rows), columns)));
  y = merge_axes(b, y, y->rank() - std::ssize(columns), y->rank());
  return merge_axes(b, y, std::ssize(batch), y->rank() - 1);
}

/// The product, summed over the labels that are not `kept`.
Operand contract(Builder& b, Operand x, Operand y, const Labels& kept) {
  x = sum_all_but(b, x, concatenated(kept, y.labels));
  y = sum_all_but(b, y, concatenated(kept, x.labels));
  const Labels shared = filter(x.labels, y.labels, true);
  const Labels batch = filter(shared, kept, true);
  const Labels summed = filter(shared, kept, false);
  const Labels rows = filter(x.labels, shared, false);
  const Labels columns = filter(y.labels, shared, false);

  Shape x_shape = x.value->shape();
  Shape y_shape = y.value->shape();
  for (const int64_t label : summed) {
    Dim& x_size = x_shape[axis_of(x, label)];
    Dim& y_size = y_shape[axis_of(y, label)];
    x_size = y_size = broadcast(Shape{x_size}, Shape{y_size})[0];
  }
  x.value = b.expand(x.value, x_shape);
  y.value = b.expand(y.value, y_shape);

  Value* left = as_matrices(b, x, batch, rows, summed);
  Value* right = as_matrices(b, y, batch, summed, columns);
  Value* result = summed.empty() ? b.mul(left, right) : b.matmul(left, right);
  const Shape outer = joined(permute(x_shape, axes_of(x, rows)), permute(y_shape, axes_of(y, columns)));
  return {b.reshape(result, joined(sizes_between(result, 0, std::ssize(batch)), outer)),
          concatenated(concatenated(batch, rows), columns)};
}

}  // namespace

Value* einsum(Builder& b, std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::vector<Operand> terms = parse_operands(std::string_view(text).substr(0, arrow), operands);
  const Labels used = all_labels(terms);
  const Labels result = parse_result(
      arrow != std::string::npos ? std::optional(std::string_view(text).substr(arrow + 2)) : std::nullopt, used);
  for (const int64_t label : result) {
    if (!contains(used, label) || std::ranges::count(result, label) > 1) {
      throw invalid("the result of {} has a label that repeats, or that no operand has", quote(equation));
    }
  }

  Operand total = take_diagonals(b, terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    const Labels kept = concatenated(result, all_labels(std::span(terms).subspan(i + 1)));
    total = contract(b, total, take_diagonals(b, terms[i]), kept);
  }
  total = sum_all_but(b, total, result);
  return b.transpose(total.value, axes_of(total, result));
}

}  // namespace stretto
