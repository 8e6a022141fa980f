"""A workload of non-maximum suppression alone, at the size of a dense detector's output."""

import numpy as np
import onnx

from bench.engines import Workload
from bench.suite import models_directory

BOXES = 20_000
CLASSES = 80
OBJECTS = 200

MODEL = f"""
<ir_version: 8, opset_import: ["" : 18]>
nms (float[1, {BOXES}, 4] boxes, float[1, {CLASSES}, {BOXES}] scores) => (int64[count, 3] selected)
<int64[1] most_per_class = {{100}}, float[1] iou_threshold = {{0.5}}, float[1] score_threshold = {{0.05}}> {{
    selected = NonMaxSuppression(boxes, scores, most_per_class, iou_threshold, score_threshold)
}}
"""


def nms_workload() -> Workload:
    """Boxes that cluster around objects, with scores of which about one in six passes the threshold."""
    rng = np.random.default_rng(0)
    objects = np.concatenate([rng.uniform(0, 640, (OBJECTS, 2)), rng.uniform(20, 200, (OBJECTS, 2))], axis=1)
    centres, sizes = np.split(objects[rng.integers(OBJECTS, size=BOXES)], 2, axis=1)
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)
    boxes = corners + 0.06 * np.tile(sizes, 2) * rng.standard_normal((BOXES, 4))
    scores = rng.random((1, CLASSES, BOXES)) ** 16

    path = models_directory() / "nms.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(MODEL), path)
    return Workload("nms", path, {"boxes": boxes[np.newaxis].astype(np.float32), "scores": scores.astype(np.float32)})
