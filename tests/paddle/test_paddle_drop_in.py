"""One program, written for Paddle Inference, gives the same with the drop-in."""

from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import inference

from paddle_support import LEGACY, SUFFIX, assert_agrees, corpus, needs_paddle_2, needs_paddle_3, normal
from stretto.compat import paddle as drop_in

SEQUENCES = Path(__file__).parents[1] / "api" / "paddle" / "fixtures" / "sequences"
IMAGES = [normal(1, 3, 80, 160), normal(2, 3, 48, 192)]


@pytest.fixture(scope="module")
def files() -> tuple[str, str]:
    folder = corpus("paddle/ppocr-cls-v2" if LEGACY else "paddle/pplcnet-x0.25-textline-ori")
    return str(folder / f"inference{SUFFIX}"), str(folder / "inference.pdiparams")


def create(module, config):
    config.disable_gpu()
    config.disable_mkldnn()
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.switch_use_feed_fetch_ops(False)
    return module.create_predictor(config)


def state(handle) -> tuple:
    return handle.shape(), int(handle.type()), handle.lod()


def classify(predictor) -> tuple[list, list[np.ndarray]]:
    """All that the handles tell on the way, and the outputs."""
    seen, outputs = [predictor.get_input_names(), predictor.get_output_names()], []
    source, result = predictor.get_input_handle(seen[0][0]), predictor.get_output_handle(seen[1][0])
    seen += [state(source), state(result)]
    for image in IMAGES:
        source.reshape([5, 3, 8, 8])
        seen.append(state(source))
        source.copy_from_cpu(given := image.copy())
        given[...] = 0
        seen += [state(source), predictor.run(), state(result)]
        outputs.append(result.copy_to_cpu())
    return seen, outputs


def assert_same_course(make_predictor) -> None:
    (seen, outputs), (expected_seen, expected) = (classify(make_predictor(module)) for module in (drop_in, inference))
    assert seen == expected_seen
    assert_agrees(outputs, expected, 1e-4)


def test_handles(files):
    assert_same_course(lambda module: create(module, module.Config(*files)))


def test_clone(files):
    originals = {module: create(module, module.Config(*files)) for module in (drop_in, inference)}
    assert_same_course(lambda module: originals[module].clone())


@needs_paddle_2
def test_model_in_memory(files):
    def from_memory(module):
        config, (program, params) = module.Config(), (Path(name).read_bytes() for name in files)
        config.set_model_buffer(program, len(program), params, len(params))
        assert config.model_from_memory()
        return create(module, config)

    assert_same_course(from_memory)


@needs_paddle_3
def test_folder_and_prefix_and_a_list_of_tensors(files):
    folder, tensors = str(Path(files[0]).parent), [paddle.to_tensor(IMAGES[0])]
    ours, theirs = (create(module, module.Config(folder, "inference")).run(tensors) for module in (drop_in, inference))
    assert_agrees(ours, [tensor.numpy() for tensor in theirs], 1e-4)


@needs_paddle_2
def test_lod(tmp_path):
    (tmp_path / "__model__").symlink_to(SEQUENCES / "model")

    def pool(module):
        predictor = create(module, module.Config(str(tmp_path)))
        words = predictor.get_input_handle(*predictor.get_input_names())
        words.copy_from_cpu(np.arange(10, dtype=np.float32).reshape(5, 2))
        words.set_lod([[0, 2, 5]])
        predictor.run()
        handles = map(predictor.get_output_handle, predictor.get_output_names())
        return [(state(handle), handle.copy_to_cpu().tolist()) for handle in handles]

    assert pool(drop_in) == pool(inference)


def test_config_reports_its_switches(files):
    getters = """model_dir prog_file params_file model_from_memory use_gpu gpu_device_id memory_pool_init_size_mb
                 ir_optim mkldnn_enabled cpu_math_library_num_threads glog_info_disabled tensorrt_engine_enabled"""
    switches = [
        ("disable_mkldnn",),  # Paddle turns it on by itself on x86
        ("set_model", *files),
        ("set_cpu_math_library_num_threads", 3),
        ("switch_ir_optim", False),
        ("enable_mkldnn",),
        ("disable_glog_info",),
        ("set_model", "folder"),
    ]
    ours, theirs = drop_in.Config(), inference.Config()
    for name, *arguments in switches:
        for config in (ours, theirs):
            getattr(config, name)(*arguments)
        for getter in getters.split():
            assert getattr(ours, getter)() == getattr(theirs, getter)(), f"{getter} after {name}"


def test_enumerations():
    for name in ("DataType", "PrecisionType"):
        theirs = {key: int(value) for key, value in getattr(inference, name).__members__.items()}
        assert theirs.items() <= getattr(drop_in, name).__members__.items()
    for name in ("FLOAT32", "INT64", "INT32", "UINT8"):
        sizes = {module.get_num_bytes_of_data_type(getattr(module.DataType, name)) for module in (drop_in, inference)}
        assert len(sizes) == 1
