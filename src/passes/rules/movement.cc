// Removes copies that change nothing, and merges those of one kind.
#include <algorithm>

#include "passes/rules/families.h"

namespace stretto::passes {
namespace {

// Looking into longer concats would make the work on unrolled loops quadratic.
constexpr size_t kMaxParts = 64;

bool all_zero(const Shape& sizes) { return sizes == Shape(sizes.size(), 0); }

bool none_negative(const Shape& sizes) {
  return std::ranges::all_of(sizes, [](const Dim& size) { return provably_at_most(0, size); });
}

/// Given that the result has the operand's type.
bool keeps_order(const Node& node) {
  if (const auto* transpose = node.as<op::Transpose>()) return std::ranges::is_sorted(transpose->order);
  if (const auto* pad = node.as<op::Pad>()) return all_zero(pad->before);
  if (const auto* slice = node.as<op::Slice>()) return all_zero(slice->starts);
  return is<op::Reshape>(node) || is<op::Expand>(node) || (is<op::Concat>(node) && node.inputs().size() == 1);
}

Rule drop_plain_copy() {
  return {"drop-plain-copy", where([](const Value* x) { return keeps_order(*x->producer()); }),
          [](Builder&, const Match& m) { return m.node().input(0); }};
}

Rule merge_reshapes() {
  const Capture x;
  return {"merge-reshapes", node<op::Reshape>({shared(node<op::Reshape>({x}))}),
          [=](Builder& b, const Match& m) { return b.reshape(m[x], m.root()->shape()); }};
}

Rule merge_expands() {
  const Capture x;
  return {"merge-expands", node<op::Expand>({shared(node<op::Expand>({x}))}),
          [=](Builder& b, const Match& m) { return b.expand(m[x], m.root()->shape()); }};
}

Rule merge_transposes() {
  const Capture x;
  const Capture first;
  return {"merge-transposes", node<op::Transpose>({first.is(shared(node<op::Transpose>({x})))}),
          [=](Builder& b, const Match& m) {
            return b.transpose(m[x], permute(m.op<op::Transpose>(first).order, m.op<op::Transpose>().order));
          }};
}

Rule merge_slices() {
  const Capture x;
  const Capture first;
  return {"merge-slices", node<op::Slice>({first.is(shared(node<op::Slice>({x})))}),
          [=](Builder& b, const Match& m) -> Value* {
            const auto& inner = m.op<op::Slice>(first);
            op::Slice slice = m.op<op::Slice>();
            for (size_t axis = 0; axis < slice.steps.size(); ++axis) {
              // Once merged, an index past the first slice's end would no longer be refused.
              const Dim& room = inner.sizes[axis];
              const Dim last = slice.starts[axis] + (slice.sizes[axis] - 1) * slice.steps[axis];
              const bool inside = slice.steps[axis] > 0
                                      ? provably_at_most(0, slice.starts[axis]) && provably_less(last, room)
                                      : provably_at_most(0, last) && provably_less(slice.starts[axis], room);
              if (!inside && room != m[x]->shape()[axis]) return nullptr;
              slice.starts[axis] = inner.starts[axis] + slice.starts[axis] * inner.steps[axis];
              slice.steps[axis] = checked_mul(slice.steps[axis], inner.steps[axis]);
            }
            return b.apply(slice, {m[x]});
          }};
}

Rule merge_pads() {
  const Capture x;
  const Capture value;
  const Capture first;
  const auto adds_border = [](const Node& node) {
    const auto* pad = node.as<op::Pad>();
    return pad != nullptr && pad->mode == op::PadMode::kConstant && none_negative(pad->before) &&
           none_negative(pad->after);
  };
  return {"merge-pads",
          result_of(adds_border, {first.is(result_of(adds_border, {x}))}) |
              result_of(adds_border, {first.is(result_of(adds_border, {x, value})), value}),
          [=](Builder& b, const Match& m) {
            const auto& inner = m.op<op::Pad>(first);
            op::Pad pad = m.op<op::Pad>();
            std::ranges::transform(pad.before, inner.before, pad.before.begin(), std::plus<>());
            std::ranges::transform(pad.after, inner.after, pad.after.begin(), std::plus<>());
            return b.apply(pad, {m[x], m[value]});
          }};
}

// concat(a, concat(b, c), empty)  ->  concat(a, b, c)
Rule merge_concats() {
  return {"merge-concats", any<op::Concat>(), [](Builder& b, const Match& m) {
            const int64_t axis = m.op<op::Concat>().axis;
            Values parts;
            for (Value* part : m.node().inputs()) {
              const auto* inner = made_by<op::Concat>(part);
              if (inner != nullptr && inner->axis == axis && part->use_count() == 1 &&
                  part->producer()->inputs().size() <= kMaxParts) {
                std::ranges::copy(part->producer()->inputs(), std::back_inserter(parts));
              } else if (part->size(axis) != 0) {
                parts.push_back(part);
              }
            }
            return parts.empty() || parts == m.node().inputs() ? nullptr : b.concat(parts, axis);
          }};
}

// concat(x[a:b], x[b:c], ...)  ->  x[a:c]
Rule rejoin_slices() {
  const Capture x;
  const Capture part;
  return {"rejoin-slices", result_of_each(is<op::Concat>, part.is(shared(node<op::Slice>({x})))),
          [=](Builder& b, const Match& m) -> Value* {
            const int64_t axis = m.op<op::Concat>().axis;
            op::Slice whole = m.op<op::Slice>(part);
            Shape next = whole.starts;
            for (const Value* value : m.all(part)) {
              const op::Slice& slice = *made_by<op::Slice>(value);
              if (slice.starts != next || slice.steps != whole.steps) return nullptr;
              next[axis] = next[axis] + slice.sizes[axis] * slice.steps[axis];
            }
            whole.sizes = m.root()->shape();
            return m.all(x) == Values(m.all(x).size(), m[x]) ? b.apply(whole, {m[x]}) : nullptr;
          }};
}

// concat(a, b)[...]  ->  b[...], where the slice lies within one part
Rule slice_one_part() {
  const Capture whole;
  return {"slice-one-part", node<op::Slice>({whole.is(any<op::Concat>())}), [=](Builder& b, const Match& m) -> Value* {
            const int64_t axis = m.op<op::Concat>(whole).axis;
            op::Slice slice = m.op<op::Slice>();
            Dim& start = slice.starts[axis];
            if (slice.steps[axis] != 1 || m[whole]->producer()->inputs().size() > kMaxParts) return nullptr;
            for (Value* part : m[whole]->producer()->inputs()) {
              if (!provably_at_most(0, start)) break;
              if (provably_at_most(start + slice.sizes[axis], part->size(axis))) return b.apply(slice, {part});
              start = start - part->size(axis);
            }
            return nullptr;
          }};
}

// gather(x, 3)  ->  reshape(x[3:4])
Rule gather_to_slice() {
  const Capture x;
  const Capture index;
  return {"gather-to-slice", node<op::Gather>({x, index.is(any<op::Constant>())}),
          [=](const Match& m) { return m[index]->constant()->count() == 1; },
          [=](Builder& b, const Match& m) {
            const int64_t axis = m.op<op::Gather>().axis;
            const int64_t position = m[index]->constant()->to_vector<int64_t>()[0];
            const Dim start = position < 0 ? m[x]->size(axis) + position : position;
            return b.reshape(b.slice(m[x], axis, start, 1), m.root()->shape());
          }};
}

}  // namespace

Rules movement_rules() {
  return {gather_to_slice(), merge_reshapes(), merge_expands(), merge_transposes(), merge_slices(),
          merge_pads(),      merge_concats(),  rejoin_slices(), slice_one_part(),   drop_plain_copy()};
}

}  // namespace stretto::passes
