"""Each detection operator over seeded random attributes, and the fusion, against the installed Paddle.

Paddle 2 writes the operators as a legacy program, and Paddle 3, which has dropped some of them, as JSON.
"""

import numpy as np
import paddle
import pytest

import stretto
from bench.paddle_detection import RULES, apply
from paddle_support import LEGACY, SUFFIX, assert_agrees, needs_paddle_2, operators, static_mode

SUPPRESSIONS = [
    pytest.param("multiclass_nms", marks=needs_paddle_2),
    pytest.param("multiclass_nms2", marks=needs_paddle_2),
    "multiclass_nms3",
]


class Model:
    """A saved program. `free` lists the axes of each input whose sizes it leaves open, and `lod` names an input."""

    def __init__(self, folder, build, feeds, free, lod=None):
        self.program, self.lod = paddle.static.Program(), lod
        self.executor = paddle.static.Executor(paddle.CPUPlace())
        with paddle.static.program_guard(self.program, paddle.static.Program()):
            inputs = {
                name: paddle.static.data(
                    name,
                    [-1 if axis in free.get(name, ()) else size for axis, size in enumerate(x.shape)],
                    x.dtype.name,
                    lod_level=int(name == lod),
                )
                for name, x in feeds.items()
            }
            self.outputs = build(**inputs)
        paddle.static.save_inference_model(
            str(folder / "model"), list(inputs.values()), self.outputs, self.executor, program=self.program
        )
        self.path = folder / f"model{SUFFIX}"

    def check(self, feeds, lengths=None, tolerance=1e-6):
        """Returns Paddle's results."""
        theirs, ours = dict(feeds), dict(feeds)
        if self.lod:
            theirs[self.lod] = paddle.base.create_lod_tensor(feeds[self.lod], [lengths], paddle.CPUPlace())
            ours[f"{self.lod}.lod"] = np.cumsum([0, *lengths])
        fetched = self.executor.run(self.program, feed=theirs, fetch_list=self.outputs, return_numpy=False)
        expected = [np.array(x) for x in fetched]
        for backend in ("cpu", "reference"):
            engine = stretto.load(self.path, backend=backend, threads=1, lod_outputs=True)
            results = engine.run(ours)
            for port, wanted, tensor in zip(engine.outputs, expected, fetched, strict=False):
                got = results[port.name]
                assert got.shape == wanted.shape
                # Rows are compared column by column, so that coordinates cannot hide a wrong score.
                assert_agrees(*((got.T, wanted.T) if got.ndim == 2 else ([got], [wanted])), tolerance)
                assert [list(results.get(f"{port.name}.lod", []))] == (tensor.lod() or [[]])
        return expected


@pytest.fixture(autouse=True)
def in_static_mode():
    with static_mode():
        yield


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def pick(rng, *options):
    return options[rng.integers(len(options))]


def flag(rng):
    return pick(rng, False, True)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def random_boxes(rng, *shape, coarse=False):
    """Coarse ones have whole corners, so that overlaps tie with thresholds, and some have no area or are inverted."""
    low, size = rng.integers(-1, 6, (2, *shape, 2)) if coarse else rng.uniform(1, 20, (2, *shape, 2))
    return np.concatenate([low, low + size], axis=-1).astype(np.float32)


def random_scores(rng, *shape, coarse=False):
    return (rng.integers(0, 9, shape) / 8 if coarse else rng.random(shape)).astype(np.float32)


# ---- Priors ----


def prior_attributes(rng):
    return {
        "variances": rng.uniform(0.1, 0.3, 4).tolist(),
        "clip": flag(rng),
        "step_w": pick(rng, 0.0, 8.0, 12.5),
        "step_h": pick(rng, 0.0, 8.0, 21.0),
        "offset": pick(rng, 0.5, 0.0, 0.3),
    }


def prior_box_attributes(rng):
    least = rng.uniform(5, 60, rng.integers(1, 4))
    return prior_attributes(rng) | {
        "min_sizes": least.tolist(),
        "max_sizes": pick(rng, [], (least + 17).tolist()),
        "aspect_ratios": rng.choice([1.0, 2.0, 0.5, 3.0, 1.7], rng.integers(1, 5)).tolist(),
        "flip": flag(rng),
        "min_max_aspect_ratios_order": flag(rng),
    }


def density_attributes(rng):
    count = rng.integers(1, 4)
    return prior_attributes(rng) | {
        "fixed_sizes": rng.uniform(5, 60, count).tolist(),
        "densities": rng.integers(1, 5, count).tolist(),
        "fixed_ratios": rng.choice([1.0, 2.0, 0.4], rng.integers(1, 3)).tolist(),
        "flatten_to_2d": flag(rng),
    }


@seeds(20)
@pytest.mark.parametrize(
    ("kind", "draw"),
    [("prior_box", prior_box_attributes), pytest.param("density_prior_box", density_attributes, marks=needs_paddle_2)],
)
def test_priors(kind, draw, seed, tmp_path):
    rng = np.random.default_rng(seed)
    attributes = draw(rng)
    sizes = [
        {"x": normal(rng, 1, 2, *rng.integers(1, 12, 2)), "image": normal(rng, 1, 3, *rng.integers(40, 150, 2))}
        for _ in range(2)
    ]
    free = pick(rng, {}, {"x": (2, 3), "image": (2, 3)})
    model = Model(tmp_path, lambda x, image: apply(kind, x, image, **attributes), sizes[0], free)
    for feeds in sizes if free else sizes[:1]:
        model.check(feeds)


# ---- Boxes ----


@seeds(40)
def test_box_coder(seed, tmp_path):
    rng = np.random.default_rng(seed)
    decodes, rows, columns = flag(rng), *rng.integers(1, 30, 2)
    axis = pick(rng, 0, 1) if decodes else 0
    count = rows if axis else columns
    feeds = {
        "priors": random_boxes(rng, count),
        "target": normal(rng, rows, columns, 4) if decodes else random_boxes(rng, rows),
    }
    variances = pick(rng, "input", "attribute", "none")
    if variances == "input":
        feeds["variances"] = rng.uniform(0.1, 0.3, (count, 4)).astype(np.float32)
    attributes = {
        "code_type": "decode_center_size" if decodes else "encode_center_size",
        "box_normalized": flag(rng),
        "axis": axis,
        "variance": rng.uniform(0.1, 0.3, 4).tolist() if variances == "attribute" else [],
    }

    def build(priors, target, variances=None):
        return apply("box_coder", priors, variances, target, **attributes)

    Model(tmp_path, build, feeds, pick(rng, {}, dict.fromkeys(feeds, (0,)))).check(feeds, tolerance=2e-6)


@seeds(30)
def test_yolo_box(seed, tmp_path):
    rng = np.random.default_rng(seed)
    anchors, classes, aware = int(rng.integers(1, 4)), int(rng.integers(1, 9)), flag(rng)
    attributes = {
        "anchors": rng.integers(5, 120, 2 * anchors).tolist(),
        "class_num": classes,
        "conf_thresh": pick(rng, 0.0, 0.01, 0.5),
        "downsample_ratio": pick(rng, 8, 16, 32),
        "clip_bbox": flag(rng),
        "scale_x_y": pick(rng, 1.0, 1.05, 2.0),
        "iou_aware": aware,
        "iou_aware_factor": pick(rng, 0.5, 0.4, 0.0),
    }
    sizes = [
        {
            "x": normal(rng, images, anchors * (5 + classes + aware), *rng.integers(1, 9, 2)),
            "sizes": rng.integers(50, 700, (images, 2), np.int32),
        }
        for images in (1, 3)
    ]
    free = {"x": (0, 2, 3), "sizes": (0,)}
    model = Model(tmp_path, lambda x, sizes: apply("yolo_box", x, sizes, **attributes), sizes[0], free)
    for feeds in sizes:
        model.check(feeds, tolerance=2e-6)


# ---- Suppression ----


def suppression_attributes(rng):
    return {
        "score_threshold": pick(rng, 0.0, 0.25, 0.7),
        "nms_top_k": pick(rng, -1, 3, 25),
        "keep_top_k": pick(rng, -1, 1, 10, 60),
        "normalized": flag(rng),
        "background_label": pick(rng, -1, 0, 2),
    }


def greedy_attributes(rng):
    return suppression_attributes(rng) | {
        "nms_threshold": pick(rng, 0.0, 0.25, 0.5, 0.8),
        "nms_eta": pick(rng, 1.0, 0.9, 0.6),
    }


def check_suppression(folder, kind, attributes, boxes, scores, tolerance=0.0):
    """Also with the first image empty, and with all of them."""
    feeds = {"boxes": boxes, "scores": scores}
    free = {"boxes": (0, 1), "scores": (0, 2)}
    model = Model(folder, lambda boxes, scores: apply(kind, boxes, scores, **attributes), feeds, free)
    assert model.check(feeds, tolerance=tolerance)[0].shape[1] == 2 + boxes.shape[2]
    for empty in (1, len(scores)):
        scores[:empty] = 0
        nothing = model.check(feeds, tolerance=tolerance)[0]
    assert nothing.tolist() == ([[-1]] if kind == "multiclass_nms" else [])


@seeds(40)
@pytest.mark.parametrize("kind", SUPPRESSIONS)
def test_multiclass_nms(kind, seed, tmp_path):
    rng = np.random.default_rng(seed)
    images, classes, count = rng.integers([1, 2, 20], [4, 6, 90])
    boxes = random_boxes(rng, images, count, coarse=flag(rng))
    scores = random_scores(rng, images, classes, count, coarse=flag(rng))
    check_suppression(tmp_path, kind, greedy_attributes(rng), boxes, scores)


@seeds(20)
@pytest.mark.parametrize("kind", SUPPRESSIONS)
def test_multiclass_nms_with_boxes_for_each_class(kind, seed, tmp_path):
    rng = np.random.default_rng(seed)
    lengths, classes = [*rng.choice([0, 1, 9, 40], rng.integers(0, 4)).tolist(), 20], rng.integers(2, 6)
    feeds = {
        "boxes": random_boxes(rng, sum(lengths), classes, coarse=flag(rng)),
        "scores": random_scores(rng, sum(lengths), classes, coarse=flag(rng)),
    }
    if kind == "multiclass_nms3":
        feeds["counts"] = np.array(lengths, np.int32)
    attributes = greedy_attributes(rng)

    def build(boxes, scores, counts=None):
        return apply(kind, boxes, scores, counts, **attributes)

    model = Model(tmp_path, build, feeds, dict.fromkeys(feeds, (0,)), lod=None if "counts" in feeds else "boxes")
    assert model.check(feeds, lengths, tolerance=0)[0].size >= 6
    model.check(feeds | {"scores": 0 * feeds["scores"]}, lengths, tolerance=0)


@seeds(12)
def test_multiclass_nms_of_polygons(seed, tmp_path):
    """They are shaped like stars, so most are not convex."""
    rng = np.random.default_rng(seed)
    corners = pick(rng, 4, 8, 12, 16)
    turns = pick(rng, 1, -1) * (np.arange(corners) + rng.uniform(0, 0.8, (2, 30, corners))) / corners
    points = rng.uniform(2, 6, turns.shape) * np.exp(2j * np.pi * turns) + rng.uniform(0, 8, (2, 30, 1))
    polygons = points.astype(np.complex64).view(np.float32)
    attributes = greedy_attributes(rng) | {"nms_threshold": pick(rng, 0.2, 0.4, 0.6)}
    check_suppression(tmp_path, "multiclass_nms3", attributes, polygons, random_scores(rng, 2, 3, 30))


@seeds(40)
def test_matrix_nms(seed, tmp_path):
    rng = np.random.default_rng(seed)
    images, classes, count = rng.integers([1, 2, 20], [4, 6, 90])
    attributes = suppression_attributes(rng) | {
        "post_threshold": pick(rng, 0.0, 0.1, 0.4),
        "use_gaussian": flag(rng),
        "gaussian_sigma": pick(rng, 2.0, 0.5),
    }
    boxes, scores = random_boxes(rng, images, count), random_scores(rng, images, classes, count)
    check_suppression(tmp_path, "matrix_nms", attributes, boxes, scores, tolerance=1e-6)


# ---- The fusion ----


@pytest.mark.parametrize("free", [True, False], ids=["any size", "fixed size"])
@pytest.mark.parametrize("heads", range(1, 8))
def test_detectors_fuse_and_keep_their_rows(heads, free, tmp_path):
    rng = np.random.default_rng(heads)
    kinds = [pick(rng, "prior_box", "density_prior_box") if LEGACY else "prior_box" for _ in range(heads)]
    settings = [prior_box_attributes(rng) if kind == "prior_box" else density_attributes(rng) for kind in kinds]

    def priors_of(image):
        maps = [paddle.nn.functional.max_pool2d(image, 8 + 3 * head) for head in range(heads)]
        made = [apply(kind, x, image, **setting) for kind, x, setting in zip(kinds, maps, settings, strict=True)]
        flat = pick(rng, lambda x: paddle.reshape(x, [-1, 4]), lambda x: paddle.flatten(x, 0, -2))
        return [paddle.concat([flat(x) for x in tables]) for tables in zip(*made, strict=True)]

    def build(image, deltas, scores):
        priors, variances = priors_of(image)
        coding = {"code_type": "decode_center_size", "box_normalized": True, "axis": 0, "variance": []}
        (boxes,) = apply("box_coder", priors, variances, deltas, **coding)
        attributes = greedy_attributes(rng) | {"keep_top_k": 60, "nms_top_k": 200, "nms_threshold": 0.45}
        kind = "multiclass_nms" if LEGACY else "multiclass_nms3"
        rows = apply(kind, boxes, paddle.transpose(scores, [0, 2, 1]), **attributes)[0]
        return [rows, priors] if heads % 2 else [rows]

    def feeds_for(*size):
        image = {"image": normal(rng, 2, 3, *size)}
        count = len(Model(tmp_path / "priors", priors_of, image, {}).check(image)[0])
        return image | {"deltas": normal(rng, 2, count, 4), "scores": random_scores(rng, 2, count, 4)}

    sizes = [feeds_for(64, 80), *([feeds_for(101, 53)] if free else [])]
    model = Model(tmp_path, build, sizes[0], {"image": (2, 3), "deltas": (1,), "scores": (1,)} if free else {})
    fused = stretto.load(model.path, threads=1)
    unfused = stretto.load(model.path, threads=1, disabled_rules=RULES)
    assert operators(fused)["detection_output"] == 1
    assert "detection_output" not in operators(unfused)
    for feeds in sizes:
        assert len(model.check(feeds, tolerance=2e-6)[0]) > 1
        np.testing.assert_equal(fused.run(feeds), unfused.run(feeds))
