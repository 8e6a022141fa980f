"""The sizes at which the corpus's Paddle models are tested, and weights for those that have none."""

from pathlib import Path

import numpy as np

from bench.paddle_models import MODELS
from paddle_files import seeded_parameters

SIZES = {
    "pyramidbox-lite": ((256, 256), (318, 230)),
    "ssd-mobilenet-v1-program-only": ((128, 128), (160, 200)),
    "ppocr-cls-v2": ((48, 192), (32, 100)),
    "ppocr-v3-det": ((96, 128), (320, 224)),
    "pplcnet-x0.25-textline-ori": ((80, 160), (64, 200)),
    "ppocr-v5-mobile-det-program-only": ((64, 96), (160, 128)),
    "ppocr-v5-mobile-rec-program-only": ((48, 64), (48, 203)),
}
# With less, the input's effect fades on its way to the output.
GAINS = {
    "ssd-mobilenet-v1-program-only": 1.3,
    "ppocr-v5-mobile-det-program-only": 1.2,
    "ppocr-v5-mobile-rec-program-only": 1.6,
}


def files(name: str, folder: Path, scratch: Path) -> tuple[Path, Path]:
    """The program and its parameters."""
    model = MODELS[name]
    if model.params:
        return folder / model.program, folder / model.params
    (scratch / "seeded").write_bytes(seeded_parameters(folder / model.program, GAINS[name]))
    return folder / model.program, scratch / "seeded"


def assert_finds_the_face(rows: np.ndarray) -> None:
    """The astronaut's, where ONNX Runtime finds it with UltraFace."""
    (face,) = rows[rows[:, 1] > 0.9]
    np.testing.assert_allclose(face[2:], [0.3508, 0.1201, 0.5233, 0.3395], atol=0.04)
