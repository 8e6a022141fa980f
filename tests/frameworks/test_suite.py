"""The benchmark's models, from both of PyTorch's exporters, agree with ONNX Runtime and with PyTorch itself."""

import numpy as np
import pytest
import torch

import stretto
from bench.engines import Workload, prepare_onnxruntime
from bench.export import build
from bench.suite import EXPORTED, EXPORTERS, SUITE, exported_file, relative_error, token_feeds

TOLERANCE = 1e-4


@pytest.mark.parametrize("name", EXPORTED)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_agrees_with_onnxruntime(name, exporter):
    path, feeds = exported_file(name, exporter), [SUITE[name].feeds(seed) for seed in (0, 1)]
    reference = prepare_onnxruntime(Workload(name, path, feeds[0]), threads=0)()
    expected = [reference(inputs)[0] for inputs in feeds]
    assert relative_error(*expected) > 100 * TOLERANCE, "the output hardly depends on the input"
    for threads, inputs, output in zip((1, 2), feeds, expected, strict=True):
        assert relative_error(stretto.load(path, threads=threads).run(inputs)["output"], output) <= TOLERANCE


@pytest.mark.parametrize("name", EXPORTED)
def test_agrees_with_pytorch_on_its_own_tensors(name):
    tensors = [torch.from_numpy(array) for array in SUITE[name].feeds().values()]
    with torch.no_grad():
        expected = build(name)(*tensors).numpy()
    assert relative_error(stretto.load(exported_file(name))(*tensors), expected) <= TOLERANCE


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_one_engine_takes_any_batch_length_and_padding(exporter):
    path, rng = exported_file("minilm", exporter), np.random.default_rng(0)
    engine = stretto.load(path)
    reference = prepare_onnxruntime(Workload("minilm", path, token_feeds(rng)), threads=0)()
    for batch, length in ((1, 1), (3, 17), (2, 130), (1, 512)):
        feeds = token_feeds(rng, length, batch)
        feeds["attention_mask"][-1, length // 2 + 1 :] = 0
        assert relative_error(engine.run(feeds)["output"], reference(feeds)[0]) <= TOLERANCE
