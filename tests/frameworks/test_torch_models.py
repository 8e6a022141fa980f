"""Whole models agree with PyTorch: traced, scripted and exported, each at the size it was saved for and at another."""

import dataclasses
import functools
from collections.abc import Callable

import pytest
import timm
import torch
import transformers
from torch import nn
from torch.export import Dim
from torchvision import models

import stretto
from bench.export import randomise_offsets
from bench.suite import relative_error
from torchscript import TOLERANCE, assert_agrees, saved, script, trace

pytestmark = pytest.mark.filterwarnings("ignore")

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def pictures(batch: int, height: int, width: int) -> tuple[torch.Tensor]:
    """Smooth random colours with a little noise."""
    smooth = nn.functional.interpolate(torch.randn(batch, 3, 6, 6), (height, width), mode="bilinear")
    return (smooth + 0.2 * torch.randn_like(smooth),)


def sentences(batch: int, length: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens, and a mask by which the last sentence is shorter."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, -3:] = 0
    return torch.randint(1000, 20000, (batch, length)), mask


def sequences(batch: int, length: int) -> tuple[torch.Tensor]:
    return (torch.randn(batch, length, 16),)


def clicks(batch: int, lookups: int) -> tuple[torch.Tensor, ...]:
    """Dense features, and for each of three tables, indices and where each sample's begin. Some bags are empty."""
    offsets = torch.randint(0, lookups, (3, batch)).sort().values
    offsets[:, 0] = 0
    return torch.rand(batch, 13), torch.randint(0, 100, (3, lookups)), offsets


@torch.no_grad()
def with_live_signal(model: nn.Module, example) -> nn.Module:
    """Gives random weights a scale, and batch norms statistics, at which the input reaches the output."""
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(module.weight, nonlinearity="linear")
        # At full strength, fifty random residual layers amplify float32's own rounding up to the tolerance.
        if isinstance(module, models.resnet.Bottleneck):
            module.bn3.weight.fill_(0.25)
    randomise_offsets(model)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    model(example)
    return model.eval()


class Dlrm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.EmbeddingBag(100, 16, mode=mode) for mode in ("sum", "mean", "max"))
        self.bottom = nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, 16), nn.ReLU())
        self.top = nn.Sequential(nn.Linear(22, 32), nn.ReLU(), nn.Linear(32, 1), nn.Sigmoid())
        self.register_buffer("pairs", torch.tril_indices(4, 4, -1))

    def forward(self, dense, indices, offsets):
        features = [self.bottom(dense)]
        for i, table in enumerate(self.tables):
            features.append(table(indices[i], offsets[i]))
        stacked = torch.cat(features, 1).view(dense.shape[0], -1, 16)
        products = torch.bmm(stacked, stacked.transpose(1, 2))
        return self.top(torch.cat([features[0], products[:, self.pairs[0], self.pairs[1]]], 1))


def style_layer(before: int, after: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [
        nn.ReflectionPad2d(kernel // 2),
        nn.Conv2d(before, after, kernel, stride),
        nn.InstanceNorm2d(after, affine=True),
    ]


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(*style_layer(128, 128, 3), nn.ReLU(), *style_layer(128, 128, 3))

    def forward(self, x):
        return x + self.body(x)


def style_generator() -> nn.Module:
    """Johnson's network, with one upsampling of each usual kind."""
    return nn.Sequential(
        *(
            *style_layer(3, 32, 9),
            nn.ReLU(),
            *style_layer(32, 64, 3, 2),
            nn.ReLU(),
            *style_layer(64, 128, 3, 2),
            nn.ReLU(),
        ),
        *(Residual() for _ in range(5)),
        *(nn.Upsample(scale_factor=2), *style_layer(128, 64, 3), nn.ReLU(inplace=True)),
        *(nn.ConvTranspose2d(64, 32, 3, 2, 1, 1), nn.InstanceNorm2d(32), nn.ReLU(inplace=True)),
        *(nn.ReflectionPad2d(4), nn.Conv2d(32, 3, 9), nn.Tanh()),
    )


class Recurrent(nn.Module):
    def __init__(self, kind) -> None:
        super().__init__()
        self.layers = kind(16, 24, num_layers=3, bidirectional=True, batch_first=True)

    def forward(self, x):
        return self.layers(x)


class Text(nn.Module):
    """A model of Hugging Face's, with plain arguments and results."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens, mask):
        return self.model(tokens, attention_mask=mask).to_tuple()


@dataclasses.dataclass
class Case:
    build: Callable[[], nn.Module]
    make_inputs: Callable[..., tuple]
    sizes: list[tuple]  # The first is the example.
    free_axes: list[list[int]]  # Of each input, for torch.export.
    scripts: bool = True


def vision(build, side: int = 64, resizes: bool = True, **options) -> Case:
    sizes = [(2, side, side), (3, side + 19, side + 38) if resizes else (3, side, side)]
    live = lambda: with_live_signal(build(**options), *pictures(8, side, side))  # noqa: E731
    return Case(live, pictures, sizes, [[0, 2, 3] if resizes else [0]])


def text(build) -> Case:
    return Case(lambda: Text(build()), sentences, [(2, 9), (3, 14)], [[0, 1], [0, 1]], scripts=False)


def recurrent(kind) -> Case:
    # torch.export fixes the length.
    return Case(lambda: Recurrent(kind), sequences, [(2, 5), (3, 5)], [[0]])


CASES = {
    "alexnet": vision(models.alexnet, 96),
    "vgg11_bn": vision(models.vgg11_bn),
    "resnet50": Case(
        lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
        pictures,
        [(2, 64, 64), (3, 83, 102)],
        [[0, 2, 3]],
    ),
    "wide_resnet50_2": vision(models.wide_resnet50_2),
    "densenet121": vision(models.densenet121),
    "googlenet": vision(models.googlenet, init_weights=False, transform_input=True),
    "inception_v3": vision(models.inception_v3, 139, init_weights=False, transform_input=True),
    "mnasnet": vision(models.mnasnet1_0),
    "mobilenet_v2": vision(models.mobilenet_v2),
    "efficientnet_b0": vision(models.efficientnet_b0),
    "vit_b_16": vision(models.vit_b_16, resizes=False, image_size=64),
    "deeplabv3": vision(models.segmentation.deeplabv3_resnet50, weights_backbone=None, aux_loss=True),
    "bert": text(lambda: transformers.BertModel(transformers.BertConfig())),
    "distilbert": text(lambda: transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)),
    "gpt2": text(lambda: transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2", use_cache=False)),
    "dlrm": Case(Dlrm, clicks, [(4, 11), (7, 30)], [[0], [1], [1]]),
    "style_generator": Case(style_generator, pictures, [(2, 32, 32), (3, 45, 38)], [[0, 2, 3]]),
    "rnn": recurrent(nn.RNN),
    "gru": recurrent(nn.GRU),
    "lstm": recurrent(nn.LSTM),
}


@functools.lru_cache(maxsize=1)
def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    return CASES[name].build().eval()


def save(model: nn.Module, form: str, case: Case, path) -> nn.Module:
    """Returns what the file should agree with, which for a scripted model may return more than the original."""
    example = case.make_inputs(*case.sizes[0])
    if form == "exported":
        shapes = [dict.fromkeys(axes, Dim.AUTO) for axes in case.free_axes]
        torch.export.save(torch.export.export(model, example, dynamic_shapes=shapes), path)
        return model
    with torch.no_grad():
        compiled = script(model) if form == "scripted" else trace(model, example, strict=False, check_trace=False)
    path.write_bytes(saved(compiled))
    return compiled


FORMS = [
    (name, form)
    for name, case in CASES.items()
    for form in ("traced", "scripted", "exported")
    if case.scripts or form != "scripted"
]


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_model_agrees(name, form, tmp_path):
    case, path = CASES[name], tmp_path / ("model.pt2" if form == "exported" else "model.pt")
    reference = save(build(name), form, case, path)
    engine = stretto.load(path)
    torch.manual_seed(1)
    with torch.jit.optimized_execution(False):
        first, second, _ = (assert_agrees(engine, reference, *case.make_inputs(*case.sizes[i]))[0] for i in (0, 0, 1))
    assert relative_error(first, second) > 100 * TOLERANCE, "the output does not depend on the input"
    path.unlink()


def test_distilbert_tells_praise_from_blame(tmp_path):
    save(build("distilbert"), "traced", CASES["distilbert"], tmp_path / "model.pt")
    reviews = ["A wonderful, moving film.", "Dull from the first minute to the last, and badly acted."]
    encoded = transformers.AutoTokenizer.from_pretrained(SENTIMENT)(reviews, padding=True, return_tensors="np")
    logits = stretto.load(tmp_path / "model.pt")(encoded["input_ids"], encoded["attention_mask"])
    assert logits.argmax(1).tolist() == [1, 0]


def test_scripted_detector_with_its_post_processing(tmp_path):
    torch.manual_seed(0)
    model = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, detections_per_img=20)
    reference = script(with_live_signal(model, list(pictures(8, 120, 160)[0].sigmoid())))
    (tmp_path / "model.pt").write_bytes(saved(reference))
    engine = stretto.load(tmp_path / "model.pt")
    assert [port.name for port in engine.inputs] == ["images.0"]
    with torch.jit.optimized_execution(False):
        found = [
            assert_agrees(engine, reference, list(pictures(1, *size)[0].sigmoid()))
            for size in [(120, 160), (120, 160), (151, 129)]
        ]
    assert all(len(boxes) >= 10 for boxes, *_ in found)
    assert relative_error(found[0][0], found[1][0]) > 100 * TOLERANCE, "the boxes do not depend on the picture"
