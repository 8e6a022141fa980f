"""The Paddle models of the corpus, and how a picture is prepared for each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.suite import Array

Colour = float | tuple[float, float, float]


@dataclass(frozen=True)
class Model:
    """Its files lie in the corpus's folder paddle/NAME. Some come without parameters."""

    program: str
    params: str | None
    mean: Colour = (123.675, 116.28, 103.53)
    deviation: Colour = (58.395, 57.12, 57.375)
    bgr: bool = False

    def image(self, photo: Path, size: tuple[int, int]) -> Array:
        """A batch of one, of this height and width."""
        from PIL import Image  # only those who have the corpus need it

        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size[::-1], Image.Resampling.BILINEAR))
        pixels = ((pixels[..., ::-1] if self.bgr else pixels) - np.array(self.mean)) / self.deviation
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


MODELS = {
    "pyramidbox-lite": Model("__model__", "__param__", (104, 117, 123), 127.5, bgr=True),
    "ssd-mobilenet-v1-program-only": Model("model", None, 127.5, 127.5),
    "ppocr-cls-v2": Model("inference.pdmodel", "inference.pdiparams", 127.5, 127.5),
    "ppocr-v3-det": Model("inference.pdmodel", "inference.pdiparams"),
    "pplcnet-x0.25-textline-ori": Model("inference.json", "inference.pdiparams"),
    "ppocr-v5-mobile-det-program-only": Model("inference.json", None),
    "ppocr-v5-mobile-rec-program-only": Model("inference.json", None, 127.5, 127.5),
}
