"""Operators that move, choose and count elements agree with TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from tf_support import all_but_channels, compare, integers, load_graph, normal, operators, options, specs

raw = tf.raw_ops
each = pytest.mark.parametrize


def random_slice(rng: np.random.Generator, shape: tuple[int, ...]) -> dict:
    """Any entries under any masks, also those that Python's notation never combines."""
    count = rng.integers(1, len(shape) + 1)
    masks = {f"{name}_mask": int(rng.integers(1 << count)) for name in ("begin", "end", "new_axis", "shrink_axis")}
    masks["shrink_axis_mask"] &= int(rng.integers(1 << count))
    masks["new_axis_mask"] &= int(rng.integers(1 << count))
    masks["ellipsis_mask"] = (1 << int(rng.integers(2 * count))) % (1 << count)
    begin, end, strides = rng.integers(-7, 8, count), rng.integers(-7, 8, count), rng.choice([-3, -1, 1, 1, 2], count)
    for i in range(count):
        if masks["shrink_axis_mask"] >> i & 1:
            begin[i], strides[i] = rng.integers(-min(shape), min(shape)), 1
    return {"begin": np.int32(begin), "end": np.int32(end), "strides": np.int32(strides), **masks}


@each("seed", range(12))
def test_strided_slice(seed):
    rng, x = np.random.default_rng(seed), normal(3, 5, 4, 6)
    slices = [random_slice(rng, x.shape) for _ in range(12)]
    compare(lambda x: [raw.StridedSlice(input=x, **given) for given in slices], x)
    for given in slices[:2]:
        begin, end = given.pop("begin"), given.pop("end")
        compare(lambda x, b, e: raw.StridedSlice(input=x, begin=b, end=e, **given), x, begin, end)  # noqa: B023


def test_slices_by_sizes_and_by_data():
    x = normal(6, 8)
    compare(
        lambda x: (x[: tf.shape(x)[0] // 2, -3:], x[tf.shape(x)[0] - 2], x[::-1, None], tf.slice(x, [1, 2], [-1, 3])), x
    )
    compare(
        lambda x, i: (x[i], x[:, -i], x[i:], tf.slice(x, [i, 0], [i, -1]), tf.slice(x, [0, i], [2, 1 - i])),
        x,
        np.int32(2),
    )
    update = {"begin": [1, -1], "end": [5, 0], "strides": [2, -3]}
    compare(lambda x, y: raw.TensorStridedSliceUpdate(input=x, value=y, **update), x, normal(2, 3))


def test_shape_arithmetic_leaves_nothing_to_run():
    def regroup(x):
        batch, height, width, _ = tf.unstack(tf.shape(x))
        return tf.reshape(tf.reshape(x, [batch, height * width // 2, 2, -1]), tf.concat([tf.shape(x)[:1], [-1]], 0))

    x = normal(2, 4, 5, 3)
    compare(regroup, x)
    assert not operators(load_graph(regroup, specs([x], all_but_channels)))


def test_making_tensors():
    x = normal(2, 1, 3)
    compare(
        lambda x: (tf.shape(x, tf.int64), tf.size(x), tf.rank(x), *tf.shape_n([x, x[0]]), tf.fill(tf.shape(x), 2.5)), x
    )
    compare(lambda x: tf.broadcast_to(x, tf.broadcast_dynamic_shape(tf.shape(x), [4, 1])), x)
    compare(lambda n: (tf.range(n), tf.range(n, -3, -2), tf.range(0.5, tf.cast(n, "float32"), 0.7)), np.int32(5))
    compare(lambda a, n: (raw.LinSpace(start=a, stop=3.0, num=n), tf.linspace(a, 3.0, n)), np.float32(1), np.int32(5))
    compare(lambda n: (tf.sequence_mask(n), tf.sequence_mask(n, 3), tf.repeat(n, n)), np.int32([1, 0, 4]))
    compare(lambda x: x + tf.constant(1.5, shape=[70, 2, 1, 3]) + tf.cast(tf.constant([1, 2, 2], tf.half), x.dtype), x)


def test_rearranging():
    x = normal(2, 1, 6, 4)
    compare(lambda x: (tf.squeeze(x), tf.squeeze(x, -3), tf.expand_dims(x, -2), tf.transpose(x, [2, 0, 3, 1])), x)
    compare(
        lambda x: (tf.stack([x, -x], -2), tf.concat([x, x * 2], 1), *tf.unstack(x, 4, -1), tf.tile(x, [1, 3, 2, 1])), x
    )
    compare(lambda x: (*tf.split(x, 3, 2), *tf.split(x, [1, -1, 2], -1), tf.ensure_shape(x, [2, None, 6, None])), x)
    compare(
        lambda x, n: (*tf.split(x, [n, -1], 2), tf.roll(x, [n, -7], [2, 3]), tf.reverse(x, [0, -1])), x, np.int32(2)
    )
    compare(lambda x, n: tf.reverse_sequence(x, n, 2, 0), x, np.int32([4, 0]))
    compare(
        lambda order: (tf.math.invert_permutation(order), raw.DataFormatDimMap(x=order - 1)), np.int32([2, 0, 3, 1])
    )
    compare(lambda sizes: raw.DataFormatVecPermute(x=sizes), integers(9, 4, 2))


@each("mode", ["CONSTANT", "REFLECT", "SYMMETRIC"])
def test_pad(mode):
    x, amounts = normal(3, 4, 2), np.int32([[2, 1], [0, 3], [0, 0]])
    compare(lambda x: tf.pad(x, amounts, mode, 1.5), x)
    compare(lambda x, amounts: tf.pad(x, amounts, mode), x, amounts)


def test_blocks():
    compare(lambda x: (tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 3)), normal(2, 3, 6, 8))
    compare(lambda x: tf.space_to_batch_nd(x, [2, 3], [[1, 0], [2, 1]]), normal(2, 5, 6, 3))
    compare(lambda x: tf.batch_to_space(x, [3], [[1, 2]]), normal(6, 4, 2, 3))
    compare(lambda x: raw.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2), normal(1, 5, 6, 3))
    compare(lambda x: raw.BatchToSpace(input=x, crops=[[1, 0], [0, 2]], block_size=2), normal(8, 2, 3, 3))


@each(("axis", "batch_dims"), [(0, 0), (-1, 0), (1, 1), (3, 1), (2, 2), (3, -1)])
def test_gather(axis, batch_dims):
    gather = lambda x, i: raw.GatherV2(params=x, indices=i, axis=axis, batch_dims=batch_dims)  # noqa: E731
    compare(gather, normal(2, 3, 4, 5), integers(2, 2, 3, 6))


def test_gather_and_scatter_by_coordinates():
    x, places, rows = normal(4, 3, 5), np.int64([[0, 2], [3, 1], [0, 2]]), normal(3, 5)
    compare(lambda x, i: (tf.gather_nd(x, i), tf.gather_nd(x[:3], i[:, 1:], 1)), x, places, free=all_but_channels)
    compare(lambda i, y: tf.scatter_nd(i, y, tf.constant([4, 3, 5], tf.int64)), places, rows)
    for kind in ("add", "sub", "min", "max"):
        compare(getattr(tf, f"tensor_scatter_nd_{kind}"), x, places, rows)
    compare(tf.tensor_scatter_nd_update, x, places[:2], rows[:2])


@each("axis", [0, 1, -1])
def test_one_hot(axis):
    compare(lambda i, depth: tf.one_hot(i, depth, 2.0, -1.0, axis), integers(6, 3, 4, low=-1), np.int32(4))


@each("threshold", [0, 99])
def test_sizes_that_depend_on_data(threshold):
    x = normal(5, 3)
    compare(lambda x: (tf.where(x > threshold), tf.boolean_mask(x, x[:, 0] > threshold)), x)
    compare(lambda x: tf.dynamic_partition(x, tf.cast(x[:, 0] > threshold, tf.int32), 3), x)


def test_stitching_and_searching():
    compare(
        lambda i, j, x, y: tf.dynamic_stitch([i, j], [x, y]),
        np.int32([3, 0]),
        np.int32([[1, 2]]),
        normal(2, 3),
        normal(1, 2, 3),
    )
    rows, values = np.sort(integers(9, 2, 7)), integers(9, 2, 4)
    compare(lambda x, y: (tf.searchsorted(x, y), tf.searchsorted(x, y, "right", tf.int64)), rows, values)
    compare(lambda x, y: tuple(raw.ListDiff(x=x, y=y)), rows[0], values[0])


@each("kind", ["sum", "prod", "min", "max", "mean"])
def test_segments(kind):
    x = normal(6, 3)
    compare(getattr(tf.math, f"segment_{kind}"), x, np.int32([0, 0, 2, 2, 2, 3]))
    unsorted = getattr(tf.math, f"unsorted_segment_{kind}")
    compare(lambda x, i: (unsorted(x, i, 3), unsorted(x, i, 5)[3:]), x, np.int32([2, 0, -1, 1, 0, 2]))


@each("combiner", ["sum", "mean", "sqrtn"])
def test_sparse_embedding(combiner):
    table = normal(9, 4)

    def embed(ids):
        places = tf.where(ids > 0)
        sparse = tf.SparseTensor(places, tf.gather_nd(ids, places), tf.shape(ids, tf.int64))
        return tf.nn.safe_embedding_lookup_sparse(table, sparse, combiner=combiner)

    compare(embed, np.int64([[[3, 0, 8], [0, 0, 0]], [[1, 1, 2], [0, 5, 0]]]))
    segments = getattr(tf.sparse, f"segment_{combiner.replace('tn', 't_n')}")
    compare(lambda x, i, s: segments(x, i, s, num_segments=4), table, np.int32([8, 1, 1]), np.int32([0, 2, 2]))


@each("given", options(adjoint_a=[False, True], adjoint_b=[False, True]), ids=str)
def test_sparse_matrices(given):
    def use(x, y):
        sparse = tf.sparse.from_dense(tf.nn.relu(x))
        return tf.sparse.sparse_dense_matmul(sparse, y, **given), tf.sparse.to_dense(sparse, -1.0)

    compare(use, normal(4, 4), normal(4, 4))


@each("given", options(binary_output=[False, True], axis=[None, -1]), ids=str)
def test_bincount(given):
    compare(lambda x: tf.math.bincount(x, minlength=5, maxlength=5, **given), integers(7, 3, 6))
