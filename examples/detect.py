"""Finds faces with UltraFace, and draws a box round each. It needs Pillow.

python detect.py version-RFB-320.onnx photo.jpg boxes.png
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import stretto

LEAST_SCORE = 0.7
MOST_OVERLAP = 0.3


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The intersection of two boxes over their union."""
    common = np.prod(np.clip(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0, None))
    return common / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - common)


model, source, target = sys.argv[1:]
engine = stretto.load(model)

photo = Image.open(source).convert("RGB")
_, _, height, width = engine.inputs[0].shape
pixels = (np.asarray(photo.resize((width, height)), np.float32) - 127) / 128
outputs = engine.run({"input": pixels.transpose(2, 0, 1)[np.newaxis]})
scores, boxes = outputs["scores"][0, :, 1], outputs["boxes"][0] * (photo.size * 2)

faces = []
for index in sorted(np.flatnonzero(scores > LEAST_SCORE), key=lambda i: -scores[i]):
    if all(overlap(boxes[index], face) <= MOST_OVERLAP for face in faces):
        faces.append(boxes[index])
        ImageDraw.Draw(photo).rectangle(boxes[index].tolist(), outline="lime", width=3)
        print(f"{scores[index]:.2f}", *boxes[index].round().astype(int))
photo.save(target)
