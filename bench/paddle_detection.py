"""Detection operators, which Paddle's Python interface mostly lacks, and the post-processing of two detectors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.base.layer_helper import LayerHelper

from bench.paddle_inference import LEGACY, SUFFIX, static_mode
from bench.suite import Array

# With these switched off, each operation of the post-processing runs by itself.
RULES = ("fuse-detection-output", "transpose-in-suppression")

# The slots of the operands and of the results, and the attributes in the order of Paddle 3's function.
SIGNATURES = {
    "prior_box": (
        "Input Image",
        "Boxes Variances",
        "min_sizes max_sizes aspect_ratios variances flip clip step_w step_h offset min_max_aspect_ratios_order",
    ),
    "density_prior_box": ("Input Image", "Boxes Variances", ""),
    "box_coder": ("PriorBox PriorBoxVar TargetBox", "OutputBox", "code_type box_normalized axis variance"),
    "yolo_box": (
        "X ImgSize",
        "Boxes Scores",
        "anchors class_num conf_thresh downsample_ratio clip_bbox scale_x_y iou_aware iou_aware_factor",
    ),
    "multiclass_nms": ("BBoxes Scores", "Out", ""),
    "multiclass_nms2": ("BBoxes Scores", "Out Index", ""),
    "multiclass_nms3": (
        "BBoxes Scores RoisNum",
        "Out Index NmsRoisNum",
        "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label",
    ),
    "matrix_nms": (
        "BBoxes Scores",
        "Out Index RoisNum",
        "score_threshold nms_top_k keep_top_k post_threshold use_gaussian gaussian_sigma background_label normalized",
    ),
}


def apply(kind: str, *given: Any, **attributes: Any) -> list[Any]:
    """Adds an operation to the static program, and returns its results."""
    slots, results, order = (names.split() for names in SIGNATURES[kind])
    operands = [*given, None][: len(slots)]
    if not LEGACY:
        made = getattr(paddle._C_ops, kind)(*operands, *(attributes[name] for name in order))
        return list(made) if len(results) > 1 else [made]
    helper = LayerHelper(kind)
    types = ["int32" if name.endswith(("Index", "Num")) else "float32" for name in results]
    outputs = dict(zip(results, map(helper.create_variable_for_type_inference, types), strict=True))
    inputs = {slot: x for slot, x in zip(slots, operands, strict=True) if x is not None}
    helper.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)
    return list(outputs.values())


@dataclass(frozen=True)
class PostProcessing:
    """What follows the heads of an SSD, for a square image."""

    side: int
    strides: tuple[int, ...]
    ratios: tuple[float, ...]
    classes: int

    def feeds(self) -> dict[str, Array]:
        """The image only lends its size. One box in 200 shows an object; the rest score low."""
        rng = np.random.default_rng(0)
        boxes = len(self.ratios) * sum((self.side // stride) ** 2 for stride in self.strides)
        scores = rng.uniform(0, 0.005, (1, boxes, self.classes)).astype(np.float32)
        shown = rng.choice(boxes, boxes // 200, replace=False)
        scores[0, shown, rng.integers(1, self.classes, len(shown))] = rng.uniform(0.02, 0.9, len(shown))
        scores[..., 0] = 1 - scores[..., 1:].sum(-1)
        image = np.zeros((1, 1, self.side, self.side), np.float32)
        return {"image": image, "deltas": rng.standard_normal((1, boxes, 4), np.float32), "scores": scores}

    def save(self, folder: Path) -> Path:
        """The program's file. Its sizes are free, as a real detector's are."""
        with static_mode():
            inputs = [
                paddle.static.data(name, [1, 1, -1, -1] if x.ndim == 4 else [1, -1, x.shape[2]])
                for name, x in self.feeds().items()
            ]
            executor = paddle.static.Executor(paddle.CPUPlace())
            paddle.static.save_inference_model(str(folder / "model"), inputs, [self._rows(inputs)], executor)
        return folder / f"model{SUFFIX}"

    def _rows(self, inputs: list[Any]) -> Any:
        image, deltas, scores = inputs
        # Nothing reads the maps' elements, so Stretto does not compute them.
        maps = [paddle.nn.functional.max_pool2d(image, stride) for stride in self.strides]
        layout = {"max_sizes": [], "aspect_ratios": list(self.ratios), "variances": [0.1, 0.1, 0.2, 0.2]}
        placing = {"flip": False, "clip": False, "step_w": 0.0, "step_h": 0.0, "offset": 0.5}
        heads = [
            apply(
                "prior_box", x, image, min_sizes=[4.0 * stride], min_max_aspect_ratios_order=False, **layout, **placing
            )
            for x, stride in zip(maps, self.strides, strict=True)
        ]
        tables = [paddle.concat([paddle.reshape(x, [-1, 4]) for x in parts]) for parts in zip(*heads, strict=True)]
        (boxes,) = apply(
            "box_coder", *tables, deltas, code_type="decode_center_size", box_normalized=True, axis=0, variance=[]
        )
        limits = {"score_threshold": 0.01, "nms_top_k": 400, "keep_top_k": 200, "background_label": 0}
        by_class = paddle.transpose(scores, [0, 2, 1])
        return apply("multiclass_nms3", boxes, by_class, nms_threshold=0.45, nms_eta=1.0, normalized=True, **limits)[0]


POST_PROCESSING = {
    "faces, 34,125 boxes": PostProcessing(640, (4, 8, 16, 32, 64, 128), (1.0,), 2),
    "21 classes, 16,383 boxes": PostProcessing(512, (8, 16, 32, 64, 128, 256, 512), (1.0, 2.0, 0.5), 21),
}
