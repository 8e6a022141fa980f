"""Exports of a decoder, an audio encoder and three detectors agree with ONNX Runtime, each at two input sizes."""

import warnings
from collections.abc import Callable

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
import transformers
from torch import nn

import stretto
from bench.decoder import REPOSITORY, decode_greedily, decoder_file
from bench.export import randomise_offsets
from bench.suite import exported_path, relative_error

TOLERANCE = 1e-4


def load_both(name: str, build: Callable[[], nn.Module], inputs: dict, outputs: list[str]):
    """Stretto's engine and ONNX Runtime's session. `inputs` has an example and the free axes of each input."""
    path = exported_path(name, "torchscript")
    if not path.exists():
        torch.manual_seed(0)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                build().eval(),
                tuple(example for example, _ in inputs.values()),
                draft,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={key: axes for key, (_, axes) in inputs.items()},
                opset_version=18,
                dynamo=False,
            )
        draft.replace(path)
    return stretto.load(path), onnxruntime.InferenceSession(path)


def run_and_compare(engine, session, feeds):
    actual = list(engine.run(feeds).values())
    for ours, theirs in zip(actual, session.run(None, feeds), strict=True):
        assert relative_error(ours, theirs) <= TOLERANCE
    return actual


def picture(seed: int, height: int, width: int) -> np.ndarray:
    """Smooth random colours, [1, 3, height, width], from 0 to 1."""
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(seed))
    return nn.functional.interpolate(coarse, (height, width), mode="bilinear").numpy()


@pytest.fixture(scope="module")
def gpt2():
    return stretto.load(decoder_file()), onnxruntime.InferenceSession(decoder_file())


@pytest.mark.parametrize("text", ["The capital of France is", "In a village at the foot of the mountains there lived"])
def test_gpt2_decodes_the_same_tokens_from_its_cache(gpt2, text):
    engine, session = gpt2
    prompt = transformers.AutoTokenizer.from_pretrained(REPOSITORY).encode(text)
    ours = decode_greedily(lambda feeds: run_and_compare(engine, session, feeds), prompt, 20)
    assert ours == decode_greedily(lambda feeds: session.run(None, feeds), prompt, 20)
    assert len(set(ours)) > 5


def test_whisper_encoder():
    # The model takes 3000 frames and no other number, so the batch is what varies.
    engine, session = load_both(
        "whisper_tiny_encoder",
        lambda: transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder,
        {"features": (torch.zeros(2, 80, 3000), {0: "batch"})},
        ["states"],
    )
    # On sustained tones it amplifies rounding so much that PyTorch's own float32 is up to 5e-4 from its float64. On
    # noise the two agree to 1e-5, so a difference means a fault.
    for batch in (1, 2):
        features = np.random.default_rng(batch).standard_normal((batch, 80, 3000), np.float32)
        (states,) = run_and_compare(engine, session, {"features": features})
        assert states.shape == (batch, 1500, 384)


class Detr(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")

    def forward(self, pixels):
        result = self.model(pixels)
        return result.logits, result.pred_boxes


def test_detr():
    inputs = {"pixels": (torch.from_numpy(picture(0, 256, 320)), {2: "height", 3: "width"})}
    engine, session = load_both("detr", Detr, inputs, ["logits", "boxes"])
    for seed, size in enumerate([(256, 320), (333, 290)]):
        run_and_compare(engine, session, {"pixels": (picture(seed, *size) - 0.45) / 0.225})


def with_live_signal(model: nn.Module) -> nn.Module:
    """Gives a random detector batch norms that suit its input, without which it would ignore the picture."""
    model.eval()
    randomise_offsets(model)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    model([torch.from_numpy(picture(seed, 240, 320)[0]) for seed in range(10, 18)])
    return model


def ssdlite() -> nn.Module:
    build = torchvision.models.detection.ssdlite320_mobilenet_v3_large
    return with_live_signal(build(weights_backbone=None, num_classes=5, detections_per_img=30))


def faster_rcnn() -> nn.Module:
    build = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn
    return with_live_signal(build(weights_backbone=None, num_classes=5, box_detections_per_img=30))


@pytest.mark.parametrize(
    ("build", "outputs"), [(ssdlite, ["boxes", "scores", "labels"]), (faster_rcnn, ["boxes", "labels", "scores"])]
)
def test_detector_with_its_post_processing(build, outputs):
    inputs = {"image": (torch.from_numpy(picture(0, 240, 320)), {2: "height", 3: "width"})}
    engine, session = load_both(build.__name__, build, inputs, outputs)
    scores = []
    for seed, size in enumerate([(240, 320), (301, 257)]):
        feeds = {"image": picture(seed + 1, *size)}
        found = dict(zip(outputs, run_and_compare(engine, session, feeds), strict=True))
        assert len(found["boxes"]) >= 10
        scores.append(found["scores"][:10])
    assert relative_error(*scores) > 100 * TOLERANCE, "the detections do not depend on the picture"
