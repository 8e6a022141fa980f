"""The forms in which PyTorch saves TorchScript open, and give its results."""

import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import stretto
from test_torchscript import checks
from torchscript import assert_agrees, both, freeze, load, optimize_for_inference, saved, script, scripted, trace

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Weights(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whole = torch.randn(4, 6)
        self.views = [whole[1:, ::2], whole.t(), whole[2].expand(3, 6), torch.zeros(0, 2), torch.tensor(2.5)]
        self.views.append(torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last))
        kinds = [
            torch.float64,
            torch.float16,
            torch.int8,
            torch.uint8,
            torch.int16,
            torch.int32,
            torch.int64,
            torch.bool,
        ]
        self.typed = [(whole.abs() * 3).floor().to(kind) for kind in kinds]
        self.brain = whole.bfloat16()
        self.unused = torch.ones(2, dtype=torch.complex64)

    def forward(self, x):
        return [x * view for view in self.views], self.typed, self.brain.float()


def test_weights_of_every_type_and_layout():
    assert_agrees(*scripted(Weights()), torch.tensor(3.0))


def small_network() -> nn.Module:
    norm = nn.BatchNorm2d(6)
    norm.running_mean.normal_()
    tail = [nn.Dropout(), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(24, 5)]
    return nn.Sequential(nn.Conv2d(3, 6, 3), norm, nn.ReLU(inplace=True), nn.Upsample(scale_factor=1.5), *tail).eval()


@pytest.mark.parametrize("finish", [lambda module: module, freeze], ids=["plain", "frozen"])
@pytest.mark.parametrize("form", ["traced", "scripted"])
def test_one_graph_serves_every_size(form, finish):
    compiled = script(small_network()) if form == "scripted" else trace(small_network(), torch.ones(1, 3, 8, 8))
    engine, reference = both(finish(compiled))
    for shape in [(1, 3, 8, 8), (3, 3, 13, 6)]:
        assert_agrees(engine, reference, torch.randn(shape))


def test_optimised_for_inference():
    perceptron = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2)).eval()
    assert_agrees(*both(optimize_for_inference(script(perceptron))), torch.randn(3, 4))
    # PyTorch cannot load this one either.
    with pytest.raises(stretto.UnsupportedError, match="before torch.jit.optimize_for_inference"):
        stretto.load(saved(optimize_for_inference(script(small_network()))))


def test_extra_files_are_metadata():
    content = saved(script(checks), _extra_files={"labels.txt": "cat\ndog"})
    assert stretto.load(content).metadata["extra/labels.txt"] == "cat\ndog"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (nn.Linear(2, 2).state_dict(), "a state dict"),
        (nn.Linear(2, 2), "pickled nn.Module"),
        ({"epoch": 3}, "checkpoint"),
    ],
)
def test_files_without_a_graph(content, message, tmp_path):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(stretto.InvalidModelError, match=f"{message}.*holds no graph.*torch.export.save"):
        stretto.load(tmp_path / "model.pt")


def speech_like(chunks: int, batch: int, size: int) -> Tensor:
    """Bursts of a buzzing vowel between silences, as [chunks, batch, size]."""
    time = torch.arange(chunks * size) / (size * 31.25)
    pitch = 110 + 40 * torch.rand(batch, 1) + 15 * torch.sin(5 * time)
    phase = 2 * math.pi * pitch.cumsum(1) / (size * 31.25)
    formants = lambda hertz: sum(torch.exp(-(((hertz - peak) / 150) ** 2)) for peak in (700, 1200, 2600))  # noqa: E731
    voice = sum(formants(k * pitch) * torch.sin(k * phase) for k in range(1, 25))
    sound = 0.1 * voice * torch.sin(6 * time).relu() + 0.003 * torch.randn(batch, chunks * size)
    return sound.view(batch, chunks, size).transpose(0, 1).contiguous()


def test_silero_vad_over_consecutive_chunks():
    path = Path(os.environ.get("STRETTO_CORPUS", "")) / "torchscript/silero-vad/silero_vad.jit"
    if not path.exists():
        pytest.skip("STRETTO_CORPUS does not name the corpus folder")
    engine, reference = stretto.load(path), load(path)
    heard = [assert_agrees(engine, reference, chunk, 16000)[0].item() for chunk in speech_like(100, 1, 512)]
    assert max(heard) > 10 * min(heard), "the output does not depend on the sound"

    # A clone starts afresh and leaves the first alone. The model resets itself when the rate or the batch changes.
    clone, second = engine.clone(), load(path)
    for batch, size, rate in [(1, 512, 16000), (3, 512, 16000), (3, 256, 8000), (1, 1536, 48000)]:
        for mine, other in zip(speech_like(8, batch, size), speech_like(8, 2, 256), strict=True):
            assert_agrees(engine, reference, mine, rate)
            assert_agrees(clone, second, other, 8000)
    engine.reset()
    reference.reset_states()
    for chunk in speech_like(8, 1, 512):
        assert_agrees(engine, reference, chunk[0], 16000)
    with pytest.raises(stretto.BadInputError, match="Provided number of samples is 600"):
        engine(np.zeros((1, 600), np.float32), 16000)
