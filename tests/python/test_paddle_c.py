"""libpaddle_inference_c.so, called as a foreign language does. tests/api/paddle has the programs in C."""

import ctypes
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stretto
from bench.suite import relative_error
from support import DEMO, FIXTURES, assert_same, command, identity, model_bytes, report, save_model

pytestmark = pytest.mark.usefixtures("workspace")

ROOT = Path(__file__).parents[2]
CLASSIFIER = ROOT / "tests/api/paddle/fixtures/classifier"  # make.py there shows what each model does
SEQUENCES = CLASSIFIER.with_name("sequences")
INDEX = np.arange(3 * 318 * 318)
IMAGE = (INDEX % 251 * (INDEX // 10000 % 7) / 750 - 1).astype(np.float32).reshape(1, 3, 318, 318)
EXPECTED = np.loadtxt(CLASSIFIER / "expected.txt", np.float32)[None]
TYPES = {"float32": "Float", "int32": "Int32", "int64": "Int64", "uint8": "Uint8", "int8": "Int8"}  # in code order
SCALARS = {"void": None, "PD_Bool": ctypes.c_int8, "float": ctypes.c_float} | dict.fromkeys(
    ["size_t", "int64_t", "uint64_t"], ctypes.c_int64
)
FLOAT32, INT8, HALF = range(3)
CPU, GPU = range(2)


class Array(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_void_p))


def c_type(declaration: str):
    if "*" in declaration:
        return ctypes.c_char_p if re.match(r"(const )?char\*(?!\*)", declaration) else ctypes.c_void_p
    return SCALARS.get(declaration.split()[0], ctypes.c_int32)


def declarations() -> dict[str, tuple[str, list[str]]]:
    text = " ".join(header.read_text() for header in (ROOT / "include" / "paddle").iterdir())
    found = re.findall(r"^PADDLE_CAPI_EXPORT ([^;(]*?)\s(PD_\w+)\(([^)]*)\);", text, re.MULTILINE)
    return {
        name: (result, [p.strip() for p in parameters.split(",") if p != "void"]) for result, name, parameters in found
    }


pd = ctypes.CDLL(str(Path(stretto.__file__).parents[2] / "libpaddle_inference_c.so"))
for _name, (_result, _parameters) in declarations().items():
    getattr(pd, _name).restype = c_type(_result)
    getattr(pd, _name).argtypes = list(map(c_type, _parameters))


def items(address: int, element) -> list:
    array = Array.from_address(address)
    assert (array.size == 0) == (array.data is None)
    return ctypes.cast(array.data, ctypes.POINTER(element))[: array.size]


def names(address: int) -> list[str]:
    return [name.decode() for name in items(address, ctypes.c_char_p)]


def c_names(*texts: str) -> tuple:
    return len(texts), (ctypes.c_char_p * len(texts))(*map(str.encode, texts))


def configure(model=CLASSIFIER / "model", params="", **switches) -> int:
    """Each keyword is a function's name less PD_Config, with the rest of its arguments."""
    config = pd.PD_ConfigCreate()
    pd.PD_ConfigSetModel(config, bytes(Path(model)), str(params).encode())
    for name, arguments in switches.items():
        getattr(pd, f"PD_Config{name}")(config, *arguments)
    return config


def summary(config: int) -> dict[str, str]:
    text = ctypes.string_at(Array.from_address(pd.PD_ConfigSummary(config)).data).decode()
    return dict(line.split(maxsplit=1) for line in text.splitlines())


def create(*model, **switches) -> int:
    predictor = pd.PD_PredictorCreate(configure(*model, **switches))
    assert predictor
    return predictor


def input_of(predictor: int, index: int = 0) -> int:
    return pd.PD_PredictorGetInputHandle(predictor, names(pd.PD_PredictorGetInputNames(predictor))[index].encode())


def output_of(predictor: int, index: int = 0) -> int:
    return pd.PD_PredictorGetOutputHandle(predictor, names(pd.PD_PredictorGetOutputNames(predictor))[index].encode())


def reshape(tensor: int, *shape: int) -> None:
    pd.PD_TensorReshape(tensor, len(shape), (ctypes.c_int32 * len(shape))(*shape))


def read(tensor: int) -> np.ndarray:
    dtype = list(TYPES)[pd.PD_TensorGetDataType(tensor)]
    array = np.empty(items(pd.PD_TensorGetShape(tensor), ctypes.c_int32), dtype)
    getattr(pd, f"PD_TensorCopyToCpu{TYPES[dtype]}")(tensor, array.ctypes.data)
    return array


def run(predictor: int, *arrays: np.ndarray) -> np.ndarray | None:
    for index, array in enumerate(arrays):
        reshape(tensor := input_of(predictor, index), *array.shape)
        getattr(pd, f"PD_TensorCopyFromCpu{TYPES[array.dtype.name]}")(tensor, array.ctypes.data)
    return read(output_of(predictor)) if pd.PD_PredictorRun(predictor) else None


def test_every_function_exists_and_survives_null(capfd):
    groups = [re.match("PD_(Config|Predictor|Tensor|)", name)[1] for name in declarations()]
    # Paddle 3.0 has 83 for configs; nine are Paddle 2's, and two are later. PD_GetVersion counts as a utility here.
    assert [groups.count(group) for group in ("Config", "Predictor", "Tensor", "")] == [83 + 9 + 2, 14, 27, 9]
    for name, (_, parameters) in declarations().items():
        if parameters:
            result = getattr(pd, name)(*[None if "*" in parameter else 0 for parameter in parameters])
            assert not result or name == "PD_TensorGetDataType"
    assert "stretto error: PD_PredictorRun: the predictor is NULL\n" in capfd.readouterr().err
    assert re.match(rb"version: 3\.\d+\.\d+\n", pd.PD_GetVersion())


@pytest.mark.parametrize(
    ("setter", "arguments", "getter"),
    [
        ("SwitchIrOptim", [0], "IrOptim"),
        ("EnableProfile", [], "ProfileEnabled"),
        ("DisableGlogInfo", [], "GlogInfoDisabled"),
        ("SetInvalid", [], "IsValid"),
        ("EnableONEDNN", [], "MkldnnEnabled"),
        ("EnableMkldnnInt8", [], "MkldnnInt8Enabled"),
        ("EnableUseGpu", [500, 1, 0], "UseGpu"),
        ("EnableUseGpu", [500, 1, 0], "GpuDeviceId"),
        ("SetCpuMathLibraryNumThreads", [0], "GetCpuMathLibraryNumThreads"),
        ("EnableXpu", [0, 0, 0, b"", b"", 0, 0], "UseXpu"),
        ("EnableNpu", [1], "NpuDeviceId"),
        ("EnableCustomDevice", [b"mlu", 1, 0], "CustomDeviceId"),
        ("EnableTensorRtDla", [0], "TensorRtDlaEnabled"),
        ("EnableMemoryOptim", [1], "MemoryOptimEnabled"),
        ("DisableFCPadding", [], "UseFcPadding"),
        ("EnableNewExecutor", [1], "NewExecutorEnabled"),
        ("EnableNewIR", [1], "NewIREnabled"),
        ("EnableONNXRuntime", [], "ONNXRuntimeEnabled"),
        ("EnableCudnn", [], "CudnnEnabled"),
        ("EnableGpuMultiStream", [], "ThreadLocalStreamEnabled"),
        ("EnableTunedTensorRtDynamicShape", [b"x", 0], "TunedTensorRtDynamicShape"),
        ("EnableTunedTensorRtDynamicShape", [b"x", 0], "TrtAllowBuildAtRuntime"),
        ("CollectShapeRangeInfo", [b"x"], "ShapeRangeInfoCollected"),
        ("EnableVarseqlen", [], "TensorRtOssEnabled"),
    ],
)
def test_a_switch_reads_back(setter, arguments, getter):
    readings = [getattr(pd, f"PD_Config{getter}")(config) for config in (configure(), configure(**{setter: arguments}))]
    assert sorted(readings) == [0, 1]


def test_every_way_to_name_a_paddle_model():
    Path("moved").mkdir()
    shutil.copy(CLASSIFIER / "model", "moved/inference.pdmodel")
    shutil.copy(CLASSIFIER / "params", "elsewhere")
    assert relative_error(run(create("moved/inference.pdmodel", "elsewhere"), IMAGE), EXPECTED) < 1e-4
    Path("elsewhere").rename("moved/inference.pdiparams")
    for predictor in (create("moved", "inference"), create("absent", SetModelDir=[b"moved"])):
        assert relative_error(run(predictor, IMAGE), EXPECTED) < 1e-4


def test_cli_and_python_take_the_parameters_apart():
    model, params = shutil.copy(CLASSIFIER / "model", "program"), CLASSIFIER / "params"
    for engine in (
        stretto.load(model, params=params),
        stretto.load(Path(model).read_bytes(), params=bytearray(params.read_bytes())),
    ):
        assert relative_error(engine(IMAGE), EXPECTED) < 1e-4
    assert report("inspect", model, "--params", params)["inputs"][0]["name"] == "data"
    assert "Paddle" in command("inspect", DEMO / "shapes.onnx", "--params", params, status=2)
    assert report("inspect", SEQUENCES / "model", "--lod-outputs")["outputs"][-1]["name"].endswith(".lod")
    with pytest.raises(stretto.InvalidArgumentError, match="params must be"):
        stretto.load(model, params=1)


@pytest.mark.parametrize("dtype", TYPES)
def test_other_formats_open_with_every_type(dtype):
    x = np.array([[1, 2, 3]], dtype)
    assert_same(run(create(ROOT / "tests/api/fixtures/twice.pt"), x), x + x)
    content = model_bytes(identity(dtype, "a, b"))
    assert_same(run(create(SetModelBuffer=[content, len(content), None, 0]), x[:, :0]), x[:, :0])


def test_booleans_pass_as_bytes():
    predictor = create(save_model("(bool[n] x) => (bool[n] y) { y = Not(x) }"))
    assert_same(run(predictor, np.uint8([0, 1, 2])), np.uint8([1, 0, 0]))
    assert run(create(FIXTURES / "version-1.stretto"), np.float32([[[0, 0]]]), np.array(1, np.uint8)).shape == (1, 2, 1)


def test_pointers_serve_for_many_runs():
    predictor = create(save_model("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    reshape(x := input_of(predictor), 2)
    written = (ctypes.c_float * 2).from_address(pd.PD_TensorMutableDataFloat(x, CPU))
    assert pd.PD_PredictorRun(predictor)
    place, size = ctypes.c_int32(-1), ctypes.c_int32()
    address = pd.PD_TensorDataFloat(output_of(predictor), ctypes.byref(place), ctypes.byref(size))
    assert (place.value, size.value) == (CPU, 2)
    for values in ([1, 2], [3, 4]):
        written[:] = values
        assert pd.PD_PredictorRun(predictor)
        assert (ctypes.c_float * 2).from_address(address)[:] == [-value for value in values]


def test_lod_goes_in_and_comes_out(capfd):
    predictor = create(SEQUENCES / "model")
    words = np.arange(10, dtype=np.float32).reshape(5, 2)
    assert names(pd.PD_PredictorGetInputNames(predictor)) == ["words"]
    assert pd.PD_PredictorGetOutputNum(predictor) == 2
    assert run(predictor, words) is None
    assert "PD_PredictorRun" in capfd.readouterr().err

    offsets = np.uint64([0, 2, 5])
    level = ctypes.pointer(Array(3, offsets.ctypes.data))
    pd.PD_TensorSetLod(input_of(predictor), ctypes.byref(Array(1, ctypes.addressof(level))))
    assert_same(run(predictor, words), np.stack([words[:2].sum(0), words[2:].sum(0)]))
    lods = [items(pd.PD_TensorGetLod(output_of(predictor, i)), ctypes.c_void_p) for i in range(2)]
    assert [[items(level, ctypes.c_size_t) for level in lod] for lod in lods] == [[], [[0, 2, 5]]]


def test_clones_run_side_by_side():
    predictor = create(save_model("(float[n] x) => (float[n] y) { y = Neg(x) }"), SetMkldnnCacheCapacity=[1])

    def work(size: int) -> None:
        clone = pd.PD_PredictorClone(predictor)
        for step in range(20):
            assert_same(run(clone, np.full(size, step, np.float32)), np.full(size, -step, np.float32))
        pd.PD_PredictorDestroy(clone)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def rules_applied(**switches) -> set[str]:
    shutil.rmtree("cache", ignore_errors=True)
    predictor = create(SwitchIrDebug=[1], SetOptimCacheDir=[b"cache"], **switches)
    assert relative_error(run(predictor, IMAGE), EXPECTED) < 1e-4
    return {path.stem.partition("-")[2] for path in Path("cache/ir_debug").glob("*.dot")} - {"start"}


def test_passes_are_listed_deleted_and_brought_back():
    assert {"fold-scale", "fuse-activation"} <= rules_applied(DeletePass=[b"some_pass_of_paddles"])
    assert "fuse-activation" not in rules_applied(DeletePass=[b"fuse-activation"])
    assert "fold-scale" not in rules_applied(DeletePass=[b"conv_bn_fuse_pass"])
    assert "fold-scale" in rules_applied(DeletePass=[b"fold-scale"], AppendPass=[b"fold-scale"])
    assert not rules_applied(SwitchIrOptim=[0])
    first, *others = stretto.rules()
    config = configure(DeletePass=[first.encode()], InsertPass=[0, b"mine"], AppendPass=[b"last"])
    assert names(pd.PD_ConfigAllPasses(config)) == ["mine", *others, "last"]


def test_the_profile_is_printed_at_the_end(capfd):
    run(predictor := create(EnableProfile=[]), IMAGE)
    assert capfd.readouterr().err == ""
    pd.PD_PredictorDestroy(predictor)
    assert re.search("Profiling report: runs 1.*conv", capfd.readouterr().err, re.DOTALL)


def test_mkldnn_bfloat16_and_int8_take_effect(capfd):
    facts = summary(configure(EnableMKLDNN=[], EnableMkldnnBfloat16=[], EnableMkldnnInt8=[]))
    has_module = "onednn" in stretto.backends()
    assert facts["stretto_backend"] == ("onednn" if has_module else "cpu")
    assert ("stretto_remark" in facts) != has_module
    assert facts["stretto_precision"] == "int8 where quantised, otherwise bf16"

    def error(**switches) -> float:
        return relative_error(run(create(EnableMKLDNN=[], **switches), IMAGE), EXPECTED)

    assert 1e-4 < error(EnableMkldnnBfloat16=[]) < 1e-1
    assert 1e-4 < error(EnableMkldnnBfloat16=[], SetBfloat16Op=c_names("conv2d")) < 1e-1
    assert error(EnableMkldnnBfloat16=[], SetBfloat16Op=c_names("fusion_gru")) < 1e-4
    assert error(EnableMkldnnInt8=[], DisableGlogInfo=[]) < 1e-4
    assert "int8" not in capfd.readouterr().err
    assert error(EnableMkldnnInt8=[]) < 1e-4
    assert "no layer runs in it" in capfd.readouterr().err


@pytest.mark.parametrize("switches", [{}, {"EnableMKLDNN": [], "EnableMkldnnBfloat16": []}], ids=["alone", "with bf16"])
def test_the_quantizer_calibrates_on_the_first_real_inputs(switches, capfd):
    predictor = create(EnableMkldnnQuantizer=[], EnableProfile=[], **switches)
    clone, blank = pd.PD_PredictorClone(predictor), np.zeros_like(IMAGE)
    assert_same(run(predictor, blank), run(create(**switches), blank))
    assert re.search("not in int8: .*constant", capfd.readouterr().err)
    first = run(predictor, IMAGE)
    assert 1e-4 < relative_error(first, EXPECTED) <= 0.05
    assert_same(run(clone, IMAGE / 2), run(predictor, IMAGE / 2))
    assert_same(run(clone, IMAGE), first)
    pd.PD_PredictorDestroy(predictor)
    assert re.search(r"conv\w*_int8", capfd.readouterr().err)


def test_a_quantised_model_runs_in_int8(capfd):
    graph = """(float[n, 2] x) => (float[n, 2] y) {
        q = QuantizeLinear(x, half)
        a = DequantizeLinear(q, half)
        b = DequantizeLinear(weights, half)
        y = MatMul(a, b)
    }"""
    model = save_model(graph, half=np.array(0.5, np.float32), weights=np.int8([[2, 4], [6, -8]]))
    for switch in ("EnableMkldnnInt8", "EnableMkldnnQuantizer"):
        predictor = create(model, EnableMkldnnBfloat16=[], **{switch: []})
        assert_same(run(predictor, np.float32([[1.1, 2]])), np.float32([[7, -6]]))
    assert capfd.readouterr().err == ""


def test_the_gpu_and_tensorrt_choose_a_device_and_a_precision(capfd):
    tensorrt = [1 << 20, 1, 3, HALF, 0, 0]
    assert not pd.PD_ConfigTensorRtEngineEnabled(configure(EnableTensorRtEngine=tensorrt))
    assert "PD_ConfigEnableUseGpu first" in capfd.readouterr().err
    for switches, backend, precision in (
        ({"EnableUseGpu": [100, 2, FLOAT32]}, "cuda:2", "f32"),
        ({"EnableUseGpu": [100, 0, HALF]}, "cuda:0", "f16"),
        ({"EnableUseGpu": [100, 0, FLOAT32], "EnableTensorRtEngine": tensorrt}, "cuda:0", "f16"),
        ({"EnableUseGpu": [100, 0, INT8]}, "cuda:0", "int8 where quantised, otherwise f32"),
        ({"EnableUseGpu": [100, 0, HALF], "DisableGpu": []}, "cpu", "f32"),
    ):
        facts = summary(configure(**switches))
        assert (facts["stretto_backend"], facts["stretto_precision"]) == (backend, precision)
    for calibrates in (0, 1):
        config = configure(EnableUseGpu=[100, 0, FLOAT32], EnableTensorRtEngine=[0, 1, 3, INT8, 0, calibrates])
        assert ("stretto_calibration" in summary(config)) == calibrates


@pytest.mark.parametrize("family", sorted({name.partition(":")[0] for name in stretto.devices()}))
def test_tensors_may_lie_on_the_gpu(family, monkeypatch):
    monkeypatch.setenv("STRETTO_PADDLE_GPU", family)
    predictor = create(save_model("(float[n] x) => (float[n] y) { y = Exp(x) }"), EnableUseGpu=[100, 0, FLOAT32])
    assert run(predictor, np.float32([0, 1])) == pytest.approx([1, np.e])
    assert pd.PD_TensorMutableDataFloat(input_of(predictor), GPU)
    assert run(predictor) == pytest.approx([1, 1])
    place, size = ctypes.c_int32(), ctypes.c_int32()
    assert pd.PD_TensorDataFloat(output_of(predictor), ctypes.byref(place), ctypes.byref(size))
    assert place.value == GPU


@pytest.mark.parametrize(
    ("switches", "cause"),
    [
        ({"SetProgFile": [b"absent"]}, "absent: cannot open"),
        ({"SetProgFile": [b""]}, "names no model"),
        ({"SetParamsFile": [b"absent"]}, "absent"),
        ({"SetInvalid": []}, "invalid"),
        ({"EnableXpu": [0, 0, 0, b"", b"", 0, 0]}, "an XPU"),
        ({"EnableNpu": [0]}, "an NPU"),
        ({"EnableCustomDevice": [b"mlu", 0, 0]}, '"mlu"'),
        ({"EnableUseGpu": [100, 0, 0], "EnableTensorRtEngine": [0, 1, 3, 0, 0, 0], "EnableTensorRtDla": [0]}, "a DLA"),
        ({"EnableUseGpu": [100, 999, 0]}, "cuda"),
    ],
)
def test_no_predictor_is_made(switches, cause, capfd):
    assert pd.PD_PredictorCreate(configure(DisableGlogInfo=[], **switches)) is None
    assert re.search(f"PD_PredictorCreate: .*{cause}", capfd.readouterr().err)


def test_misused_tensors_say_so_and_keep_no_stale_result(capfd):
    predictor = create(save_model("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    x, y, spare = input_of(predictor), output_of(predictor), np.zeros(4, np.int64)

    def complains(cause: str, result: object) -> bool:
        return not result and cause in capfd.readouterr().err

    assert complains('its inputs are "x"', pd.PD_PredictorGetInputHandle(predictor, b"y"))
    assert complains("call PD_TensorReshape", pd.PD_TensorCopyFromCpuFloat(x, spare.ctypes.data))
    assert complains("negative", reshape(x, -1))
    assert complains("is an output", reshape(y, 2))
    reshape(x, *[2**31 - 1] * 3)
    assert complains("too large", pd.PD_TensorMutableDataFloat(x, CPU))
    reshape(x, 2)
    assert complains("has not been given its elements", pd.PD_PredictorRun(predictor))
    assert complains("has no GPU", pd.PD_TensorMutableDataFloat(x, GPU))
    assert run(predictor, np.float32([1, 2])).tolist() == [-1, -2]
    assert complains("holds float32, not int64", pd.PD_TensorCopyToCpuInt64(y, spare.ctypes.data))
    assert complains("expected float32 [2], got int64 [2]", run(predictor, np.int64([1, 2])))
    assert complains("run the predictor first", pd.PD_TensorCopyToCpuFloat(y, spare.ctypes.data))
    assert not spare.any()
