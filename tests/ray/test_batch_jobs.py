"""A batch job on two nodes gives each row once, whatever happens to a worker."""

import os
import runpy
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray

import stretto
import stretto.ray
from support import DEMO, PATIENCE_SECONDS, assert_same, model_bytes

pytestmark = pytest.mark.usefixtures("cluster")

ROWS = 640
# The custom operator passes its input on, and lets a test act in the middle of a run.
WATCHED = "(int64[n] x) => (int64[n] square) { same = test.Watch(x) square = Mul(same, same) }"


def numbers():
    """In blocks of 40 rows, so that a worker can die with part of one done."""
    return ray.data.from_numpy(np.split(np.arange(ROWS), 16))


def watched_job(watch):
    def kernel(x):
        watch(x)
        return x

    options = {
        "columns": {"x": "data"},
        "keep": ["data"],
        "operators": {"test::Watch": stretto.Operator(lambda x: x, kernel)},
    }
    return stretto.ray.map_batches(numbers(), model_bytes(WATCHED), batch_size=8, workers=2, **options)


def assert_each_row_once(rows: list[dict]) -> None:
    assert sorted((row["data"], row["square"]) for row in rows) == [(i, i * i) for i in range(ROWS)]


def test_engine_travels_to_another_node():
    weights = np.arange(6, dtype=np.float32).reshape(3, 2)
    engine = stretto.load(model_bytes("(float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=weights))
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    run = ray.remote(lambda engine: engine(x))
    for node in (node["NodeID"] for node in ray.nodes() if node["Alive"]):
        assert_same(ray.get(run.options(label_selector={"ray.io/node-id": node}).remote(engine)), x @ weights)


def test_example(capsys):
    runpy.run_path(str(DEMO.parent / "ray_batch.py"), run_name="__main__")
    assert "100 of 100" in capsys.readouterr().out


def test_killed_worker(tmp_path):
    killed = tmp_path / "killed"

    def die_once(x):
        if 336 in x and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    assert_each_row_once(watched_job(die_once).take_all())
    assert killed.exists()


def test_lost_node(cluster, tmp_path):
    (node,) = cluster.worker_nodes
    doomed, reached, patience = node.node_id, Path(tmp_path, "reached"), PATIENCE_SECONDS

    def stall_the_doomed_node(x):
        """In its block's third batch. The other node waits for that, lest it do all the work."""
        if ray.get_runtime_context().get_node_id() != doomed:
            while not reached.exists():
                time.sleep(0.05)
        elif x[0] % 40 == 16:
            reached.touch()
            time.sleep(patience)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(watched_job(stall_the_doomed_node).take_all)
        while not reached.exists() and not job.done():
            time.sleep(0.05)
        cluster.remove_node(node, allow_graceful=False)
        cluster.add_node(num_cpus=1)
        assert_each_row_once(job.result(PATIENCE_SECONDS))
    assert reached.exists()
