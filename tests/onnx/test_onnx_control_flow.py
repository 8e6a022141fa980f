"""Functions, branches, loops and sequences."""

import numpy as np
import pytest

import stretto
from graphs import check, counting, load, parse


def branches(condition: str, then: str, otherwise: str) -> str:
    """An If whose branches make "a" and "b"."""
    return f"If({condition}) <then_branch = t () => (a) {{ {then} }}, else_branch = e () => (b) {{ {otherwise} }}>"


def test_functions_take_attributes_defaults_and_opsets_of_their_own():
    graph = """(float[2] x, bool c) => (float[2] y, float[2] z, float[2] w) {
        y = local.Outer <slope = 2.0> (x, c)
        z = local.Outer(x, c)
        w = local.Inner(x)
    }
    <domain: "local", opset_import: ["" : 21, "local" : 1]> Outer <slope: float = 3.0> (x, c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = local.Inner <alpha: float = @slope> (x) },
                   else_branch = e () => (b) { b = Neg(x) }>
    }
    <domain: "local", opset_import: ["" : 10]> Inner <alpha> (x) => (y) {
        leaked = LeakyRelu <alpha: float = @alpha> (x)
        y = Clip <max = 5.0> (leaked)
    }"""
    check(graph, ([[-1, 9], True], [[-2, 5], [-3, 5], [-0.01, 5]]))


def test_branches_may_differ_in_size():
    node = branches("c", "a = Concat <axis = 0> (x, w)", "b = Mul(x, z)")
    model = parse(f"(bool[1] c, float[n] x, float z) => (float[] y) {{ y = {node} }}", w=np.float32([7]))
    check(model, ([[True], [1, 2], 3], [[1, 2, 7]]), ([[False], [1, 2], 3], [[3, 6]]))


def test_branches_of_different_rank_that_follow_from_sizes():
    node = branches("single", "a = Squeeze(x, zero)", "b = Identity(x)")
    graph = f"(float[n, 2] x) => (float[] y) {{ n = Shape <end = 1> (x)  single = Equal(n, one)  y = {node} }}"
    cases = [([counting(n, 2)], [counting(2) if n == 1 else counting(n, 2)]) for n in (1, 3, 1, 2)]
    check(parse(graph, zero=[0], one=[1]), *cases)


def test_branches_of_different_rank_that_follow_from_data():
    graph = f"(bool c, float[1, 1] x) => (float[] y) {{ y = {branches('c', 'a = Squeeze(x)', 'b = Neg(x)')} }}"
    check(graph, ([True, [[2]]], [2]), ([False, [[2]]], [[[-2]]]))


def test_an_invalid_branch_fails_only_when_taken():
    graph = f"(bool c, float[2, 3] x) => (float[] y) {{ y = {branches('c', 'a = MatMul(x, x)', 'b = Neg(x)')} }}"
    check(graph, ([False, counting(2, 3)], [-counting(2, 3)]))
    with pytest.raises(stretto.BadInputError, match="MatMul.*cannot multiply"):
        load(graph)(True, counting(2, 3))


def test_an_axis_that_is_an_input_inside_a_branch():
    node = branches("c", "a = CumSum(x, axis)", "b = Identity(x)")
    x = counting(2, 2)
    cases = [([True, x, axis], [x.cumsum(axis)]) for axis in (0, 1)]
    check(f"(bool c, float[2, 2] x, int64 axis) => (float[] y) {{ y = {node} }}", *cases)


def test_loop_that_grows_what_it_carries_and_ends_itself():
    graph = """(int64 limit, float[n] x) => (float[] all, float[] sums) {
        all, sums = Loop(limit, yes, x) <body = b (int64 i, bool c, float[] so_far) => (go_on, next, sum) {
            next = Concat <axis = 0> (so_far, x)
            sum = ReduceSum <keepdims = 0> (next)
            go_on = Less(sum, ten)
        }>
    }"""
    check(
        parse(graph, yes=True, ten=np.float32(10)),
        ([1, [1, 2]], [[1, 2, 1, 2], [6]]),
        ([99, [1, 2]], [[1, 2] * 4, [6, 9, 12]]),
        ([0, [5]], [[5], []]),
    )


def test_nested_loops_see_every_enclosing_graph():
    graph = """(float[n, m] x) => (float[] y) {
        rows = Shape <end = 1> (x)
        y = Loop(rows, "") <body = outer (int64 i, bool c) => (c, total) {
            total = Loop(i, "", zero) <body = inner (int64 j, bool d, float sum) => (d, next) {
                row = Gather(x, i)
                element = Gather(row, j)
                next = Add(sum, element)
            }>
        }>
    }"""
    cases = [([counting(n, n)], [np.tril(counting(n, n), -1).sum(axis=1)]) for n in (3, 0, 4)]
    check(parse(graph, zero=np.float32(0)), *cases)


def test_loop_cannot_change_a_rank():
    graph = """(int64 n, float x) => (float[] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (c, w) { w = Unsqueeze(v, zero) }>
    }"""
    with pytest.raises(stretto.UnsupportedError, match="only its sizes may change"):
        load(parse(graph, zero=[0]))


SCAN_BODY = "body = b (float[] sum, float[] row) => (next, item) { next = Add(sum, row)  item = Identity(next) }"


def test_scan_along_other_axes_and_backwards():
    attributes = "scan_input_axes = [-1], scan_input_directions = [1], scan_output_axes = [1]"
    graph = f"""(float[n] start, float[n, t] x) => (float[] last, float[] sums) {{
        last, sums = Scan(start, x) <num_scan_inputs = 1, {attributes}, {SCAN_BODY}>
    }}"""
    cases = [([[0, 0], x], [x.sum(1), x[:, ::-1].cumsum(1)]) for x in (counting(2, 3), counting(2, 0))]
    check(graph, *cases)


def test_scan_of_opset_8_has_a_batch_and_lengths():
    graph = f"""(int64[2] lengths, float[2, 1] start, float[2, 3, 1] x) => (float[] last, float[] sums) {{
        last, sums = Scan(lengths, start, x) <num_scan_inputs = 1, {SCAN_BODY}>
    }}"""
    inputs = [[3, 2], [[0], [10]], counting(2, 3, 1)]
    check(parse(graph, opset=8), (inputs, [[[3], [17]], [[[0], [1], [3]], [[13], [17], [0]]]]))


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (1, 0), (-1, 1)])
def test_loop_that_appends_to_a_list_now_and_then(axis, new_axis):
    graph = f"""(float[n, 2, 3] x, bool[n] wanted) => (float[] y, int64 count) {{
        n = Size(wanted)
        empty = SequenceEmpty()
        list = Loop(n, "", empty) <body = b (int64 i, bool c, so_far) => (c, next) {{
            take = Gather(wanted, i)
            next = {branches("take", "row = Gather(x, i)  a = SequenceInsert(so_far, row)", "b = Identity(so_far)")}
        }}>
        y = ConcatFromSequence <axis = {axis}, new_axis = {new_axis}> (list)
        count = SequenceLength(list)
    }}"""
    x, join = counting(4, 2, 3), np.stack if new_axis else np.concatenate
    check(graph, *(([x, keep], [join(x[keep], axis), sum(keep)]) for keep in ([False, True] * 2, [True] * 4)))


def test_list_of_uneven_parts_edited_at_run_time():
    graph = """(float[2, n, 2] x, int64[k] lengths, int64 from, int64 to) => (float[] moved, float[] y) {
        parts = SplitToSequence <axis = 1> (x, lengths)
        moved = SequenceAt(parts, from)
        rest = SequenceErase(parts, from)
        all = SequenceInsert(rest, moved, to)
        negated = SequenceMap(all) <body = b (float[] part) => (float[] result) { result = Neg(part) }>
        y = ConcatFromSequence <axis = 1> (negated)
    }"""
    x, cases = counting(2, 6, 2), []
    for lengths, source, target in [([1, 2, 3], 0, 2), ([2, 0, 1, 3], -1, 0), ([4, 1, 1], 1, -2)]:
        parts = np.split(x, np.cumsum(lengths)[:-1], axis=1)
        parts.insert(target, moved := parts.pop(source))
        cases.append(([x, lengths, source, target], [moved, -np.concatenate(parts, axis=1)]))
    check(graph, *cases)


@pytest.mark.parametrize("size", ["n", "5"])
def test_split_to_a_sequence_of_chunks_or_slices(size):
    graph = f"""(float[2, {size}] x, int64 i) => (float[] chunk, float[] column) {{
        chunks = SplitToSequence <axis = 1> (x, two)
        chunk = SequenceAt(chunks, i)
        columns = SplitToSequence <axis = 1, keepdims = 0> (x)
        column = SequenceAt(columns, i)
    }}"""
    x = counting(2, 5)
    check(parse(graph, two=2), ([x, 1], [x[:, 2:4], x[:, 1]]), ([x, -1], [x[:, 4:], x[:, -1]]))


def test_optional_that_one_branch_fills():
    node = branches("c", "a = Optional(x)", "b = Optional <type = float> ()")
    use = branches("has", "a = OptionalGetElement(maybe)", "b = Neg(x)")
    graph = f"(bool c, float x) => (float y) {{ maybe = {node}  has = OptionalHasElement(maybe)  y = {use} }}"
    check(graph, ([True, 2], [2]), ([False, 2], [-2]))
