"""The parts of stretto.ray that need no Ray: the protocol, the joining of requests, and the class for map_batches."""

import asyncio
import gzip
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import stretto
from stretto.ray import Predictor
from stretto.ray._server import Server, Settings
from support import SUM_AND_DIFFERENCE, assert_same, identity, model_bytes

INFER = "/v2/models/m/infer"
JSON_SIZE = "inference-header-content-length"
LIMIT = 4096
A = {"name": "a", "datatype": "FP32", "shape": [2, 2], "data": [1, 2, 3, 4.5]}
B = {"name": "b", "datatype": "FP32", "shape": [2, 2], "data": [[10, 20], [30, 40]]}
BINARY_B = {"name": "b", "datatype": "FP32", "shape": [2, 2], "parameters": {"binary_data_size": 16}}
B_BYTES = np.float32(B["data"]).tobytes()


def serving(graph: str = SUM_AND_DIFFERENCE, max_batch_size: int | None = None, **weights) -> Server:
    return Server(stretto.load(model_bytes(graph, **weights)), Settings("m", max_batch_size, LIMIT))


async def stream(*pieces: bytes):
    for piece in pieces:
        yield piece


def encoded(message) -> bytes:
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def send(server: Server, message=b"", binary: bytes | None = None, *, method="POST", path=INFER, headers=()):
    """The reply's status, JSON and binary data."""
    headers = ({} if binary is None else {JSON_SIZE: str(len(encoded(message)))}) | dict(headers)
    reply = asyncio.run(server.answer(method, path, headers, stream(encoded(message), binary or b"")))
    json_size = int(reply.headers.get(JSON_SIZE, len(reply.body)))
    return reply.status, json.loads(reply.body[:json_size]), reply.body[json_size:]


def refusal(*arguments, **keywords) -> tuple[int, str]:
    status, message, _ = send(*arguments, **keywords)
    return status, message["error"]


# ---- The protocol ----


def test_health_and_metadata():
    def get(path):
        status, message, _ = send(serving(), method="GET", path=path)
        assert status == 200
        return message

    assert (get("/v2/health/live"), get("/v2/health/ready")) == ({"live": True}, {"ready": True})
    assert get("/v2") == {"name": "stretto", "version": stretto.__version__, "extensions": ["binary_tensor_data"]}
    assert get("/v2/models/m/versions/1/ready") == {"name": "m", "ready": True}
    model = get("/v2/models/m")
    assert model["inputs"] == [{"name": name, "datatype": "FP32", "shape": [-1, 2]} for name in "ab"]
    assert [output["name"] for output in model["outputs"]] == ["sum", "difference"]


def test_json_tensors():
    status, message, _ = send(serving(), {"id": "7", "inputs": [B, A]})
    assert (status, message["id"], message["model_name"]) == (200, "7", "m")
    assert message["outputs"] == [
        {"name": "sum", "datatype": "FP32", "shape": [2, 2], "data": [11, 22, 33, 44.5]},
        {"name": "difference", "datatype": "FP32", "shape": [2, 2], "data": [-9, -18, -27, -35.5]},
    ]


def test_binary_and_json_tensors_mix():
    outputs = [{"name": "difference"}, {"name": "sum", "parameters": {"binary_data": False}}]
    request = {"inputs": [A, BINARY_B], "outputs": outputs, "parameters": {"binary_data_output": True}}
    _, message, binary = send(serving(), request, B_BYTES)
    difference, total = message["outputs"]
    assert (difference["parameters"], "data" in difference) == ({"binary_data_size": 16}, False)
    assert (binary, total["data"]) == (np.float32([-9, -18, -27, -35.5]).tobytes(), [11, 22, 33, 44.5])


@pytest.mark.parametrize(
    ("datatype", "array"),
    [
        ("BOOL", np.array([True, False])),
        ("INT8", np.int8([-128, 127])),
        ("UINT16", np.uint16([0, 65535])),
        ("INT64", np.int64([-(2**63), 2**63 - 1])),
        ("UINT64", np.uint64([1, 2**64 - 1])),
        ("FP16", np.float16([0.5, 65504])),
        ("FP32", np.float32([0.1, -np.inf])),
        ("FP64", np.float64([0.1, 1e300])),
        ("FP32", np.float32([])),
        ("INT32", np.array(5, np.int32)),
    ],
)
def test_types_survive_both_forms(datatype, array):
    server = serving(identity(array.dtype, "n" * array.ndim))
    tensor = {"name": "x", "datatype": datatype, "shape": array.shape}
    as_text = {"inputs": [tensor | {"data": array.ravel().tolist()}], "parameters": {"binary_data_output": True}}
    assert send(server, as_text)[2] == array.tobytes()
    as_bytes = {"inputs": [tensor | {"parameters": {"binary_data_size": array.nbytes}}]}
    (output,) = send(server, as_bytes, array.tobytes())[1]["outputs"]
    assert output == {"name": "y", "datatype": datatype, "shape": list(array.shape), "data": array.ravel().tolist()}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"name": "c"}, '"c"'),
        ({"name": "a"}, "listed twice"),
        ({"name": None}, "name must be a string"),
        ({"datatype": "BYTES"}, '"BYTES" is not one of'),
        ({"datatype": "INT32"}, "expected float32"),
        ({"shape": [4]}, "not nested as"),
        ({"shape": [-1, 2]}, "none of them negative"),
        ({"shape": [2.0, 2]}, "integers"),
        ({"shape": [1] * 33}, "at most 32"),
        ({"shape": [1, 4], "data": [1, 2, 3, 4]}, "[1, 4]"),
        ({"data": [1, 2, 3]}, "has 4 elements, but the data has 3"),
        ({"data": [[1, 2, 3], [4]]}, "not nested as"),
        ({"data": [1, 2, 3, "4"]}, "must be a number"),
        ({"data": [1, 2, 3, True]}, "must be a number"),
        ({"data": [1, 2, 3, 1e39]}, "cannot hold"),
        ({"data": [1, 2, 3, 10**400]}, "out of the range"),
        ({"datatype": "INT8", "data": [1, 2, 3, 128]}, "out of the range"),
        ({"datatype": "INT8", "data": [1, 2, 3, 0.5]}, "must be an integer"),
        ({"data": None}, "give either"),
        ({"parameters": {"binary_data_size": 16}}, "give either"),
        ({"parameters": {"shared_memory_region": "r"}}, "not supported"),
    ],
)
def test_bad_tensor(change, reason):
    status, error = refusal(serving(), {"inputs": [A, B | change]})
    assert (status, reason in error) == (400, True), error


@pytest.mark.parametrize(
    ("message", "binary", "reason"),
    [
        (b"", None, "not JSON"),
        (b"\xff\xfe{", None, "not JSON"),
        pytest.param(b"[" * 4000, None, "not JSON", id="deep"),
        ([], None, "the request must be an object"),
        ({}, None, '"inputs" must be an array'),
        ({"inputs": [1]}, None, "each input must be an object"),
        ({"inputs": [A]}, None, '"b"'),
        ({"inputs": [A, B], "id": 7}, None, '"id" must be a string'),
        ({"inputs": [A, B], "outputs": [{"name": "product"}]}, None, 'no output "product"'),
        ({"inputs": [A, B], "outputs": [{"name": "sum", "parameters": {"classification": 3}}]}, None, "classification"),
        ({"inputs": [A, BINARY_B]}, B_BYTES[:-1], "only 15 are left"),
        ({"inputs": [A, BINARY_B]}, B_BYTES + b"!!", "2 bytes of binary data belong to no input"),
        ({"inputs": [A, BINARY_B | {"shape": [1, 2]}]}, B_BYTES, "has 8 bytes, not 16"),
    ],
)
def test_bad_request(message, binary, reason):
    status, error = refusal(serving(), message, binary)
    assert (status, reason in error) == (400, True), error


@pytest.mark.parametrize(
    ("keywords", "status", "reason"),
    [
        ({"path": "/v2/models/other/infer"}, 404, 'has "m"'),
        ({"path": "/v2/models/m/versions/2/infer"}, 404, "version 1"),
        ({"path": "/v1"}, 404, "/v2/models/m"),
        ({"method": "GET"}, 405, "takes POST"),
        ({"path": "/v2"}, 405, "takes GET"),
        ({"headers": {JSON_SIZE: "-1"}}, 400, "count of bytes"),
        ({"headers": {JSON_SIZE: "999"}}, 400, "is 999"),
        ({"headers": {"content-encoding": "br"}}, 415, "gzip"),
        ({"headers": {"content-encoding": "gzip"}}, 400, "damaged"),
    ],
)
def test_bad_http(keywords, status, reason):
    actual, error = refusal(serving(), {"inputs": [A, B]}, **keywords)
    assert (actual, reason in error) == (status, True), error


def test_limit_holds_for_what_is_announced_sent_inflated_or_implied():
    request, too_large = encoded({"inputs": [A, B]}), (413, f"the request is larger than the limit of {LIMIT} bytes")
    assert send(serving(), request.ljust(LIMIT))[0] == 200
    assert refusal(serving(), request.ljust(LIMIT + 1)) == too_large
    assert refusal(serving(), request, headers={"content-length": str(LIMIT + 1)}) == too_large
    for encoding, compress in (("gzip", gzip.compress), ("deflate", zlib.compress)):
        headers = {"content-encoding": encoding}
        assert send(serving(), compress(request.ljust(LIMIT)), headers=headers)[0] == 200
        assert refusal(serving(), compress(request.ljust(100 * LIMIT)), headers=headers) == too_large
        assert refusal(serving(), compress(request)[:-1], headers=headers)[0] == 400
    assert refusal(serving(), {"inputs": [A, B | {"shape": [2**40, 0], "data": []}]})[0] == 413

    async def endless():
        while True:
            yield b" " * 1000

    assert asyncio.run(serving().answer("POST", INFER, {}, endless())).status == 413


# ---- Joining requests ----


def ask(server: Server, array: np.ndarray):
    datatype = {"float32": "FP32", "int64": "INT64"}[array.dtype.name]
    request = {"inputs": [{"name": "x", "datatype": datatype, "shape": array.shape, "data": array.ravel().tolist()}]}
    return server.answer("POST", INFER, {}, stream(encoded(request)))


def at_once(server: Server, *arrays: np.ndarray) -> list[tuple]:
    """For each request its output and how many shared its run, or its status and error."""

    async def gather():
        return await asyncio.gather(*(ask(server, array) for array in arrays))

    def outcome(reply):
        message = json.loads(reply.body)
        if reply.status != 200:
            return reply.status, message["error"]
        return message["outputs"][0]["data"], message["parameters"]["requests_in_run"]

    return [*map(outcome, asyncio.run(gather()))]


def test_requests_of_one_shape_are_joined_up_to_the_limit():
    server = serving("(float[rows, k] x) => (float[rows, k] y) { y = Neg(x) }", max_batch_size=4)
    shapes = [(1, 2), (1, 3), (2, 2), (2, 2), (1, 2), (2, 3), (5, 2), (0, 2)]
    arrays = [np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 10 * i for i, shape in enumerate(shapes)]
    outputs, sharing = zip(*at_once(server, *arrays), strict=True)
    assert list(outputs) == [(-array).ravel().tolist() for array in arrays]
    assert sharing == (3, 2, 3, 1, 3, 2, 1, 1)


def test_bad_request_fails_only_itself():
    server = serving("(int64[batch] x) => (float[batch] y) { y = Gather(table, x) }", table=np.float32([5, 6]))
    assert at_once(server, np.int64([0]), np.int64([1])) == [([5], 2), ([6], 2)]
    first, (status, error), last = at_once(server, np.int64([0]), np.int64([99]), np.int64([1]))
    assert (first, status, "99" in error, last) == (([5], 1), 400, True, ([6], 1))


def test_axis_that_is_not_known_to_be_a_batch_is_not_joined():
    running_sum = "(float[time] x) => (float[time] y) <int64 axis = {0}> { y = CumSum(x, axis) }"
    assert at_once(serving(running_sum), np.float32([1, 2]), np.float32([3])) == [([1, 3], 1), ([3], 1)]
    twice = "(float[n] x) => (float[m] y) { y = Concat<axis = 0>(x, x) }"
    assert at_once(serving(twice, 8), np.float32([1]), np.float32([2])) == [([1, 1], 1), ([2, 2], 1)]
    with pytest.raises(stretto.InvalidArgumentError, match=r"free first axis.*x: float32 \[1, 2\]"):
        serving(identity(np.float32, "1, 2"), max_batch_size=8)


@pytest.mark.parametrize("turns", [1, 2], ids=["waiting", "running"])
def test_client_that_leaves_disturbs_no_other(turns):
    server = serving(identity(np.float32, "n"))

    async def leave():
        leaving, staying = (asyncio.create_task(ask(server, np.float32([x]))) for x in (1, 2))
        for _ in range(turns):
            await asyncio.sleep(0)
        leaving.cancel()
        return await staying

    assert json.loads(asyncio.run(leave()).body)["outputs"][0]["data"] == [2]


def test_model_with_state_is_refused():
    engine = stretto.load(Path(__file__).parents[1] / "api" / "fixtures" / "history.pt")
    with pytest.raises(stretto.UnsupportedError, match="between runs"):
        Server(engine, Settings("m", None, LIMIT))


# ---- The class for map_batches ----

COLUMNS = {"id": np.arange(2), "a": np.float32([[1, 2], [3, 4]]), "other": np.float32([[10, 20], [30, 40]])}


def test_predictor_adds_the_outputs_to_the_columns_that_it_did_not_read():
    engine = stretto.load(model_bytes(SUM_AND_DIFFERENCE))
    ragged = np.fromiter(COLUMNS["a"], object)
    result = Predictor(engine, {"b": "other"})(COLUMNS | {"a": ragged})
    assert list(result) == ["id", "sum", "difference"]
    assert_same(result["difference"], COLUMNS["a"] - COLUMNS["other"])
    chosen = Predictor(model_bytes(SUM_AND_DIFFERENCE), {"b": "a"}, keep=["a"], outputs=["sum"])
    assert list(chosen(COLUMNS)) == ["a", "sum"]


def test_predictor_names_what_does_not_fit():
    model = model_bytes(SUM_AND_DIFFERENCE)
    with pytest.raises(stretto.InvalidArgumentError, match=r"columns names \['c'\]"):
        Predictor(model, {"c": "other"})
    with pytest.raises(stretto.BadInputError, match=r"lacks the columns \['b'\]"):
        Predictor(model)(COLUMNS)
    with pytest.raises(stretto.BadInputError, match='"sum" would replace a column'):
        Predictor(model, {"b": "a"})(COLUMNS | {"sum": COLUMNS["id"]})
    with pytest.raises(stretto.BadInputError, match='"a" differ in shape'):
        Predictor(model, {"b": "other"})(COLUMNS | {"a": np.fromiter([np.zeros(1), np.zeros(2)], object)})
    with pytest.raises(stretto.BadInputError, match=r'"y" is \[1, 1\] for a batch of 2 rows'):
        Predictor(model_bytes("(float[n, 2] a) => (float[1, 1] y) { y = ReduceSum(a) }"))(COLUMNS)
