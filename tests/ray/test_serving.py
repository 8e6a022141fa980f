"""NVIDIA's tritonclient talks to the deployment, which has a replica on each of two nodes."""

import http.client
import json
import runpy
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from ray import serve
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import stretto
import stretto.ray
from bench.suite import relative_error
from support import DEMO, PATIENCE_SECONDS, model_bytes

LIMIT = 1 << 20
WIDTH = 1024
WEIGHTS = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
MODEL = f"""(float[batch, {WIDTH}] x, int64[batch] tag) => (float[batch, {WIDTH}] y, int64[batch] negated) {{
    y = MatMul(x, w)
    negated = Neg(tag)
}}"""


@pytest.fixture(scope="module")
def port(cluster):
    with socket.create_server(("127.0.0.1", 0)) as vacancy:
        number = vacancy.getsockname()[1]
    engine = stretto.load(model_bytes(MODEL, w=WEIGHTS))
    assert (
        stretto.ray.serve(engine, "dense", port=number, replicas=2, max_request_bytes=LIMIT)
        == f"http://127.0.0.1:{number}"
    )
    yield number
    serve.shutdown()


def connect(port: int, concurrency: int = 1) -> triton.InferenceServerClient:
    return triton.InferenceServerClient(f"127.0.0.1:{port}", concurrency=concurrency, network_timeout=PATIENCE_SECONDS)


def tensors(binary: bool = True, **arrays: np.ndarray) -> list[triton.InferInput]:
    return [
        triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for name, array in arrays.items()
    ]


def test_http_listens_on_loopback_alone(port):
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = [local for _, local, _, state, *_ in sockets if state == "0A" and local.endswith(f":{port:04X}")]
    assert listening == [f"0100007F:{port:04X}"]
    with pytest.raises(stretto.InvalidArgumentError, match=f"listens on 127.0.0.1, port {port}"):
        stretto.ray.serve(DEMO / "shapes.onnx", port=port + 1)


def test_health_and_metadata(port):
    client = connect(port)
    assert (client.is_server_live(), client.is_server_ready(), client.is_model_ready("dense", "1")) == (True,) * 3
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("dense")["inputs"][1] == {"name": "tag", "datatype": "INT64", "shape": [-1]}


def test_right_answers_under_concurrent_load(port):
    def work(seed: int) -> list[int]:
        """Rounds of four requests at once, and a bad one. Gives how many shared each run."""
        client, rng, sharing = connect(port, 5), np.random.default_rng(seed), []
        binary, compression = seed % 4 != 0, (None, "gzip", "deflate")[seed % 3]
        outputs = [triton.InferRequestedOutput(name, binary) for name in ("negated", "y")]
        for _ in range(5):
            batches = [(rng.standard_normal((n, WIDTH), np.float32), rng.integers(2**62, size=n)) for n in (1, 2, 1, 3)]
            pending = [
                client.async_infer(
                    "dense", tensors(binary, x=x, tag=tag), outputs=outputs, request_compression_algorithm=compression
                )
                for x, tag in batches
            ]
            with pytest.raises(InferenceServerException, match="tag"):
                client.infer("dense", tensors(x=batches[0][0]))
            for (x, tag), result in zip(batches, (each.get_result() for each in pending), strict=True):
                assert relative_error(result.as_numpy("y"), np.float64(x) @ WEIGHTS) <= 1e-5
                assert result.as_numpy("negated").tolist() == (-tag).tolist()
                sharing.append(result.get_response()["parameters"]["requests_in_run"])
        client.close()
        return sharing

    with ThreadPoolExecutor(12) as pool:
        sharing = np.concatenate(list(pool.map(work, range(12))))
    assert len(sharing) == 240
    assert sharing.max() > 1, "some requests were joined"


@pytest.mark.parametrize(
    ("name", "x", "status", "reason"),
    [
        ("dense", np.zeros((1, 3), np.float32), "400", f"expected float32 [batch, {WIDTH}], got float32 [1, 3]"),
        ("dense", np.zeros((1, WIDTH)), "400", "got float64"),
        ("dense", np.array([b"text"], object), "400", "BYTES"),
        ("dense", np.zeros((300, WIDTH), np.float32), "413", f"limit of {LIMIT} bytes"),
        ("other", np.zeros((1, WIDTH), np.float32), "404", 'this server has "dense"'),
    ],
)
def test_bad_request_gets_a_reason(port, name, x, status, reason):
    with pytest.raises(InferenceServerException) as caught:
        connect(port).infer(name, tensors(x=x, tag=np.arange(len(x))))
    assert (caught.value.status(), reason in caught.value.message()) == (status, True), caught.value


def test_limit_holds_without_a_declared_length(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    connection.request("POST", "/v2/models/dense/infer", iter([b" " * 65536] * 20))
    response = connection.getresponse()
    assert (response.status, "limit" in json.load(response)["error"]) == (413, True)


def test_example(port, monkeypatch, capsys):
    """It replaces the deployment, and so comes last."""
    monkeypatch.setattr(sys, "argv", ["ray_serve.py", str(port)])
    runpy.run_path(str(DEMO.parent / "ray_serve.py"), run_name="__main__")
    assert capsys.readouterr().out.split()[-1] == "square"
