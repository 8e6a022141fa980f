"""The Paddle models of the corpus, and inputs for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from paddle_files import seeded_parameters

IMAGENET = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
CENTRED = (127.5, 127.5)


@dataclass(frozen=True)
class Case:
    program: str
    params: str | float  # a file beside the program; or for a program alone, the gain of seeded weights
    sizes: tuple[tuple[int, int], ...]
    normalisation: tuple = IMAGENET
    bgr: bool = False

    def files(self, folder: Path, scratch: Path) -> tuple[Path, Path]:
        if isinstance(self.params, str):
            return folder / self.program, folder / self.params
        (scratch / "seeded").write_bytes(seeded_parameters(folder / self.program, self.params))
        return folder / self.program, scratch / "seeded"

    def image(self, photo: Path, size: tuple[int, int]) -> np.ndarray:
        pixels = np.asarray(Image.open(photo).convert("RGB").resize(size[::-1], Image.Resampling.BILINEAR))
        mean, deviation = self.normalisation
        pixels = ((pixels[..., ::-1] if self.bgr else pixels) - np.array(mean)) / deviation
        return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


LEGACY_FILES, JSON_FILES = ("inference.pdmodel", "inference.pdiparams"), ("inference.json", "inference.pdiparams")
CASES = {
    "pyramidbox-lite": Case("__model__", "__param__", ((256, 256), (318, 230)), ((104, 117, 123), 127.5), bgr=True),
    "ssd-mobilenet-v1-program-only": Case("model", 1.3, ((128, 128), (160, 200)), CENTRED),
    "ppocr-cls-v2": Case(*LEGACY_FILES, ((48, 192), (32, 100)), CENTRED),
    "ppocr-v3-det": Case(*LEGACY_FILES, ((96, 128), (320, 224))),
    "pplcnet-x0.25-textline-ori": Case(*JSON_FILES, ((80, 160), (64, 200))),
    "ppocr-v5-mobile-det-program-only": Case("inference.json", 1.2, ((64, 96), (160, 128))),
    "ppocr-v5-mobile-rec-program-only": Case("inference.json", 1.2, ((48, 64), (48, 203)), CENTRED),
}


def assert_finds_the_face(rows: np.ndarray) -> None:
    """The astronaut's, where ONNX Runtime finds it with UltraFace."""
    (face,) = rows[rows[:, 1] > 0.9]
    np.testing.assert_allclose(face[2:], [0.3508, 0.1201, 0.5233, 0.3395], atol=0.04)
