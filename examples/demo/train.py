"""Trains the demo's classifier on drawn shapes, and writes its model, labels and picture beside this file.

It needs torch, onnxscript and pillow, and takes about two minutes on one core.
"""

import math
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

HERE = Path(__file__).parent
SIDE = 32
BATCH = 64
EPOCHS = 6

Outline = list[complex]


def polygon(corners: int, inner_radius: float = 1.0) -> Outline:
    """Points around the unit circle, every other one drawn in to `inner_radius`."""
    return [(inner_radius if i % 2 else 1.0) * 1j ** (4 * i / corners) for i in range(corners)]


def heart() -> Outline:
    angles = np.linspace(0, 2 * math.pi, 48)
    heights = 13 * np.cos(angles) - 5 * np.cos(2 * angles) - 2 * np.cos(3 * angles) - np.cos(4 * angles)
    return list((16 * np.sin(angles) ** 3 - 1j * (heights + 2)) / 17)


def crescent() -> Outline:
    arc = [1j ** (i / 12 - 1) for i in range(25)]
    return [point - 0.3 for point in arc + [complex(0.3 * point.real, point.imag) for point in reversed(arc)]]


SHAPES = {
    "circle": polygon(48),
    "triangle": polygon(3),
    "square": polygon(4),
    "star": polygon(10, inner_radius=0.42),
    "cross": [point * 1j**turn for turn in range(4) for point in (0.95 - 0.3j, 0.95 + 0.3j, 0.3 + 0.3j)],
    "heart": heart(),
    "crescent": crescent(),
}


def draw(outline: Outline, side: int, rng: np.random.Generator) -> Image.Image:
    """The shape at a random place, size and angle, in a random colour that stands out from a shaded ground."""
    ground, ink = rng.integers(256, size=(2, 3))
    while np.abs(ground - ink).sum() < 180:
        ground, ink = rng.integers(256, size=(2, 3))
    corners = np.clip(ground + rng.normal(0, 16, (2, 2, 3)), 0, 255).astype(np.uint8)
    canvas = Image.fromarray(corners).resize((3 * side, 3 * side), Image.Resampling.BILINEAR)
    radius = rng.uniform(0.24, 0.46)
    centre = complex(*rng.uniform(radius, 1 - radius, 2))
    turn = 1j ** rng.uniform(0, 4)
    points = [(centre + radius * turn * point) * canvas.width for point in outline]
    ImageDraw.Draw(canvas).polygon([(point.real, point.imag) for point in points], fill=tuple(ink.tolist()))
    return canvas.resize((side, side), Image.Resampling.BILINEAR)


def make_examples(count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Pictures in 0..1, channels first, and their classes."""
    outlines = list(SHAPES.values())
    classes = rng.integers(len(outlines), size=count)
    pixels = np.stack([np.asarray(draw(outlines[index], SIDE, rng)) for index in classes])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255, torch.from_numpy(classes)


def make_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((3, 16, 1), (16, 32, 2), (32, 48, 2), (48, 64, 1)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(SHAPES)))


def train(network: nn.Module, pictures: Tensor, classes: Tensor) -> None:
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, EPOCHS * math.ceil(len(classes) / BATCH))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(classes)).split(BATCH):
            noisy = pictures[batch] + 0.02 * torch.randn_like(pictures[batch])
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(noisy), classes[batch]).backward()
            optimiser.step()
            schedule.step()
    network.eval()


def export(network: nn.Module, example: Tensor, path: Path) -> None:
    program = torch.onnx.export(
        network,
        (example,),
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )
    model = program.model_proto
    # The exporter records stack traces, with this machine's paths.
    for item in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del item.metadata_props[:]
    onnx.save(model, path)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    network = make_network()
    train(network, *make_examples(16000, rng))

    pictures, classes = make_examples(2000, rng)
    with torch.no_grad():
        print(f"accuracy on new drawings: {(network(pictures).argmax(1) == classes).float().mean():.1%}")
    export(network, pictures[:2].contiguous(), HERE / "shapes.onnx")
    (HERE / "labels.txt").write_text("".join(f"{name}\n" for name in SHAPES))
    draw(SHAPES["star"], 192, rng).save(HERE / "star.png", optimize=True)


if __name__ == "__main__":
    main()
