"""SavedModels from both versions of TensorFlow: signatures, checkpoints, state and tables."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import stretto
from tf_support import assert_agrees, normal

v1 = tf.compat.v1
ROWS = tf.TensorSpec([None, 3])


class Affine(tf.Module):
    def __init__(self):
        # The same name twice, as Keras 3 has it.
        self.weights, self.bias = tf.Variable(normal(3, 40), name="w"), tf.Variable(normal(40), name="w")

    @tf.function(input_signature=[ROWS, ROWS])
    def both(self, zebra, ant):
        return {"sum": (zebra + ant) @ self.weights, "difference": (zebra - ant) @ self.weights + self.bias}

    @tf.function(input_signature=[ROWS])
    def with_text(self, x):
        return {"y": x @ self.weights, "text": tf.strings.as_string(x)}


def test_signatures_are_chosen_and_sorted(tmp_path):
    module, x, y = Affine(), normal(2, 3), normal(2, 3)
    tf.saved_model.save(module, tmp_path, {"serving_default": module.both, "other": module.with_text})
    engine, expected = stretto.load(tmp_path), module.both(x, y)
    assert [port.name for port in engine.inputs] == ["ant", "zebra"]
    assert [port.name for port in engine.outputs] == ["difference", "sum"]
    assert_agrees(engine(y, x), expected)
    assert_agrees(stretto.load(tmp_path, outputs=["sum:0"])(y, x), expected["sum"])
    assert_agrees(stretto.load(tmp_path, signature="other", outputs=["y"])(x), module.with_text(x)["y"])
    with pytest.raises(stretto.UnsupportedError, match="AsString"):
        stretto.load(tmp_path, signature="other")


def test_shards_that_split_a_tensor(tmp_path):
    module, x = Affine(), normal(2, 3)
    policy = tf.train.experimental.MaxShardSizePolicy(200)
    tf.saved_model.save(
        module, tmp_path, module.both, tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    )
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 2
    assert_agrees(stretto.load(tmp_path)(x, 2 * x), module.both(2 * x, x))


def test_variables_are_found_without_a_saver(tmp_path):
    module, x = tf.Module(), normal(2, 3)
    module.inner = [tf.Variable(normal(3), name="scale"), tf.Variable(normal(3), name="shift")]
    function = tf.function(lambda x: x * module.inner[0] + module.inner[1], [ROWS])
    tf.saved_model.save(module, tmp_path, function)
    model = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    model.meta_graphs[0].ClearField("saver_def")
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    assert_agrees(stretto.load(tmp_path)(x), function(x))


class Stateful(tf.Module):
    def __init__(self):
        self.total, self.calls = tf.Variable(normal(3)), tf.Variable(5)
        self.recent = tf.Variable(tf.zeros([2, 3]))
        self.history = tf.Variable(normal(1, 3), shape=[None, 3])

    @tf.function(input_signature=[ROWS])
    def step(self, x):
        before = self.total.read_value()
        for row in x:
            if row[0] > 0:
                self.total.assign_add(row)
            else:
                self.total[1].assign(row[1])
        self.calls.assign_sub(1)
        self.recent.scatter_update(tf.IndexedSlices(x[:1], [self.calls % 2]))
        self.history.assign(tf.concat([self.history, x], 0))
        return before, self.total * 2, self.calls + 0, self.recent + 0, self.history + 0


def test_assigned_variables_belong_to_a_clone(tmp_path):
    module = Stateful()
    tf.saved_model.save(module, tmp_path, module.step)
    batches = [normal(count, 3) for count in (4, 1, 6)]
    expected = [module.step(x) for x in batches]
    engine = stretto.load(tmp_path)
    for fresh in (engine.clone(), engine, engine):
        for x, wanted in zip(batches, expected, strict=True):
            assert_agrees(fresh(x), wanted)
        fresh.reset()


def test_table_of_integers(tmp_path):
    module, ids = tf.Module(), np.int64([[7, -3, 8], [100, 0, 41]])
    pairs = tf.lookup.KeyValueTensorInitializer(np.int64([41, 7, 0, -3, 12]), np.int64([1, 2, 3, 4, 5]))
    module.table, module.rows = tf.lookup.StaticHashTable(pairs, 0), tf.Variable(normal(6, 2))
    function = tf.function(
        lambda x: tf.gather(module.rows, module.table.lookup(x)), [tf.TensorSpec([None, 3], tf.int64)]
    )
    tf.saved_model.save(module, tmp_path, function)
    assert_agrees(stretto.load(tmp_path)(ids), function(ids))


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_1_with_partitions_and_state(tmp_path, use_resource):
    ids = np.int32([[3, 199, 70], [0, 64, 65]])
    with tf.Graph().as_default(), v1.Session() as session:
        given = v1.placeholder(tf.int32, [None, 3])
        table = v1.get_variable("table", [200, 4], partitioner=v1.fixed_size_partitioner(3), use_resource=use_resource)
        calls = v1.get_variable("calls", initializer=2.0, use_resource=use_resource)
        before = calls.read_value() + 0
        with tf.control_dependencies([before]), tf.control_dependencies([calls.assign_add(1.0)]):
            y = v1.nn.embedding_lookup(table, given, "div") * calls.read_value() + before
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"ids": given}, {"y": y})
        engine = stretto.load(tmp_path / "model")
        for _ in range(3):
            assert_agrees(engine(ids), session.run(y, {given: ids}))


def test_parts_of_a_checkpoint_are_named(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.placeholder(tf.float32) * v1.get_variable("w", [2])
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
        (tmp_path / "graph.pb").write_bytes(session.graph_def.SerializeToString())
    for name in ("", "checkpoint", "model", "model.index", "model.meta", "model.data-00000-of-00001"):
        with pytest.raises(stretto.Error, match="checkpoint"):
            stretto.load(tmp_path / name)
    with pytest.raises(stretto.InvalidModelError, match='not frozen.*"w"'):
        stretto.load(tmp_path / "graph.pb")


@pytest.mark.parametrize("order", itertools.permutations(["tensorflow", "h5py", "stretto"]), ids="-".join)
def test_imports_work_in_any_order(tmp_path, order):
    script = f"""
import {", ".join(order)}, numpy
with h5py.File("x.h5", "w") as file:
    file["x"] = numpy.float32([1, 2])
    x = file["x"][:]
double = tensorflow.function(lambda x: x * 2).get_concrete_function(x := tensorflow.constant(x))
assert list(stretto.load(double.graph.as_graph_def().SerializeToString())(x.numpy())) == list(double(x)) == [2, 4]
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
