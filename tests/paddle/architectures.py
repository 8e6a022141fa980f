"""Small networks that are built as PaddleDetection, PaddleOCR, PaddleSeg and PaddleNLP build theirs."""

import numpy as np
import paddle
from paddle import nn
from paddle.base.layer_helper import LayerHelper
from paddle.nn import functional
from paddle.vision import ops

from paddle_support import LEGACY, normal, uniform


def seeded(layer, gain: float = 1.5):
    """With weights that keep the signal's size, so that the outputs depend on the inputs."""
    for name, tensor in layer.state_dict().items():
        shape = tensor.shape
        if len(shape) > 1:
            fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
            tensor.set_value(normal(*shape) * np.float32(np.sqrt(gain / fan_in)))
        elif name.endswith(("weight", "_variance")):
            tensor.set_value(uniform(*shape, low=0.8, high=1.2))
        elif name.endswith(("bias", "_mean")):
            tensor.set_value(normal(*shape) / 10)
    layer.eval()
    return layer


def conv_block(inputs, outputs, kernel=3, stride=1, groups=1, activation=nn.Hardswish):
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), activation())


def multiclass_nms(boxes, scores, threshold: float):
    """Rows, and their number for each image."""
    settings = {"score_threshold": threshold, "nms_top_k": 200, "keep_top_k": 30, "nms_threshold": 0.5}
    settings |= {"normalized": False, "nms_eta": 1.0, "background_label": -1}
    if not LEGACY:
        rows, _, counts = paddle._C_ops.multiclass_nms3(boxes, scores, None, *settings.values())
        return rows, counts
    helper = LayerHelper("multiclass_nms3")
    rows, index, counts = map(helper.create_variable_for_type_inference, ["float32", "int32", "int32"])
    outputs = {"Out": rows, "Index": index, "NmsRoisNum": counts}
    helper.append_op(
        type="multiclass_nms3", inputs={"BBoxes": boxes, "Scores": scores}, outputs=outputs, attrs=settings
    )
    return rows, counts


class Pyramid(nn.Layer):
    """Features of 16 channels at strides 8, 16 and 32, mixed from the top down."""

    def __init__(self, activation):
        super().__init__()
        self.stem = nn.Sequential(conv_block(3, 8, 3, 2, 1, activation), conv_block(8, 16, 3, 2, 1, activation))
        self.down = nn.LayerList(
            nn.Sequential(conv_block(16, 16, 5, 2, 16, activation), conv_block(16, 16, 1, 1, 1, activation))
            for _ in range(3)
        )
        self.mix = nn.LayerList(conv_block(32, 16, 1, 1, 1, activation) for _ in range(2))

    def forward(self, image):
        fine = self.down[0](self.stem(image))
        middle = self.down[1](fine)
        coarse = self.down[2](middle)
        middle = self.mix[0](paddle.concat([functional.interpolate(coarse, scale_factor=2.0), middle], 1))
        fine = self.mix[1](paddle.concat([functional.interpolate(middle, scale_factor=2.0), fine], 1))
        return fine, middle, coarse


class Yolo(nn.Layer):
    """YOLOv3; or PP-YOLO, which adds coordinates, a deformable layer and Matrix NMS."""

    CLASSES = 4
    ANCHORS = ((10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326))

    def __init__(self, improved: bool):
        super().__init__()
        self.improved = improved
        self.pyramid = Pyramid(nn.Mish if improved else nn.LeakyReLU)
        self.offsets = nn.Conv2D(17, 27, 3, padding=1)
        self.deformable = ops.DeformConv2D(17, 16, 3, padding=1)
        self.heads = nn.LayerList(nn.Conv2D(16, 3 * (5 + self.CLASSES), 1) for _ in range(3))

    def improve(self, x):
        batch, height, width = (paddle.shape(x)[axis] for axis in (0, 2, 3))
        columns = paddle.arange(width).astype("float32") / (width - 1).astype("float32") * 2 - 1
        x = paddle.concat([x, columns.reshape([1, 1, 1, -1]).expand([batch, 1, height, width])], 1)
        offsets, mask = paddle.split(self.offsets(x), [18, 9], 1)
        return self.deformable(x, offsets, functional.sigmoid(mask))

    def forward(self, image, image_shape, scale_factor):
        original = (image_shape / scale_factor).astype("int32")
        boxes, scores = [], []
        for level, x in enumerate(self.pyramid(image)):
            x = self.heads[level](self.improve(x) if self.improved else x)
            found = ops.yolo_box(x, original, list(self.ANCHORS[level]), self.CLASSES, 0.01, 8 << level)
            boxes.append(found[0])
            scores.append(found[1].transpose([0, 2, 1]))
        boxes, scores = paddle.concat(boxes, 1), paddle.concat(scores, 2)
        if self.improved:
            return ops.matrix_nms(boxes, scores, 0.2, 0.2, 200, 30, background_label=-1, normalized=False)[:2]
        return multiclass_nms(boxes, scores, 0.2)


class PicoDet(nn.Layer):
    """Free of anchors, with a distribution for each side's distance. PP-YOLOE's head has the same form."""

    CLASSES, BINS = 4, 8

    def __init__(self):
        super().__init__()
        self.pyramid = Pyramid(nn.Hardswish)
        self.excite = nn.Conv2D(16, 16, 1)
        self.head = nn.Conv2D(16, self.CLASSES + 1 + 4 * self.BINS, 1)
        self.register_buffer("projection", paddle.linspace(0, self.BINS - 1, self.BINS))

    def decode(self, x, stride):
        height, width = paddle.shape(x)[2], paddle.shape(x)[3]
        x = x * functional.sigmoid(self.excite(functional.adaptive_avg_pool2d(x, 1)))
        classes, quality, sides = paddle.split(self.head(x), [self.CLASSES, 1, 4 * self.BINS], 1)
        scores = (functional.sigmoid(classes) * functional.sigmoid(quality) + 1e-9).sqrt().flatten(2)
        sides = functional.softmax(sides.transpose([0, 2, 3, 1]).reshape([-1, self.BINS]), 1)
        near, far = paddle.split(functional.linear(sides, self.projection).reshape([-1, height * width, 4]), 2, -1)
        rows, columns = paddle.meshgrid(paddle.arange(height), paddle.arange(width))
        centres = paddle.stack([columns, rows], -1).astype("float32").reshape([-1, 2]) + 0.5
        return paddle.concat([centres - near, centres + far], -1) * stride, scores

    def forward(self, image, scale_factor):
        levels = [self.decode(x, 8 << level) for level, x in enumerate(self.pyramid(image))]
        down, across = paddle.split(scale_factor, 2, -1)
        boxes = paddle.concat([level[0] for level in levels], 1)
        boxes = boxes / paddle.concat([across, down, across, down], -1).reshape([-1, 1, 4])
        return multiclass_nms(boxes, paddle.concat([level[1] for level in levels], -1), 0.3)


class Segmenter(nn.Layer):
    """Pyramid pooling, as in PSPNet and PP-LiteSeg."""

    def __init__(self):
        super().__init__()
        self.pyramid = Pyramid(nn.ReLU)
        self.pooled = nn.LayerList(nn.Sequential(nn.AdaptiveAvgPool2D(n), conv_block(16, 4, 1)) for n in (1, 2, 3))
        self.head = nn.Conv2D(28, 5, 3, padding=2, dilation=2)

    def forward(self, image):
        x = self.pyramid(image)[0]
        context = [functional.interpolate(branch(x), paddle.shape(x)[2:], mode="bilinear") for branch in self.pooled]
        logits = self.head(paddle.concat([x, *context], 1))
        return functional.interpolate(logits, paddle.shape(image)[2:], mode="bilinear", align_corners=True)


class Crnn(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(conv_block(3, 8, 3, 2), conv_block(8, 8, 3, (4, 1)), nn.MaxPool2D(2, 2))
        self.lstm = nn.LSTM(8, 12, 2, "bidirectional")
        self.head = nn.Linear(24, 11)

    def forward(self, image):
        return functional.softmax(self.head(self.lstm(self.features(image).squeeze(2).transpose([0, 2, 1]))[0]), 2)


class TableReader(nn.Layer):
    """SLANet's head: a GRU with attention, fed its own last token, until every row has ended."""

    TOKENS, HIDDEN, LONGEST = 6, 12, 9

    def __init__(self):
        super().__init__()
        self.features = conv_block(3, 8, 3, 4)
        self.keys, self.query = nn.Linear(8, self.HIDDEN), nn.Linear(self.HIDDEN, self.HIDDEN)
        self.score, self.cell = nn.Linear(self.HIDDEN, 1), nn.GRUCell(8 + self.TOKENS, self.HIDDEN)
        self.head = nn.Linear(self.HIDDEN, self.TOKENS)

    def forward(self, image):
        features = self.features(image).flatten(2).transpose([0, 2, 1])
        batch = paddle.shape(features)[0]
        hidden, token = paddle.zeros([batch, self.HIDDEN]), paddle.zeros([batch], "int32")
        logits, tokens = paddle.zeros([batch, self.LONGEST, self.TOKENS]), paddle.zeros([batch, self.LONGEST], "int32")
        for i in range(paddle.full([], self.LONGEST, "int64")):
            energy = self.score(paddle.tanh(self.keys(features) + self.query(hidden).unsqueeze(1)))
            context = (functional.softmax(energy, 1).transpose([0, 2, 1]) @ features).squeeze(1)
            hidden = self.cell(paddle.concat([context, functional.one_hot(token, self.TOKENS)], 1), hidden)[0]
            step = self.head(hidden)
            token = step.argmax(1, dtype="int32")
            logits[:, i, :] = step
            tokens[:, i] = token
            if (tokens == self.TOKENS - 1).any(-1).all():
                break
        return functional.softmax(logits)


class Ernie(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.positions, self.types = nn.Embedding(50, 32, 0), nn.Embedding(40, 32), nn.Embedding(2, 32)
        self.norm, self.pooler = nn.LayerNorm(32), nn.Linear(32, 32)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), 2)

    def forward(self, input_ids, token_type_ids):
        mask = ((input_ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
        ones = paddle.ones_like(input_ids, "int64")
        x = self.words(input_ids) + self.positions(paddle.cumsum(ones, 1) - ones) + self.types(token_type_ids)
        x = self.encoder(self.norm(x), mask)
        return x, paddle.tanh(self.pooler(x[:, 0]))
