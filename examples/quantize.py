"""Calibrates a classifier on typical pictures, tells what int8 costs in accuracy, and saves it. It needs Pillow.

python quantize.py demo/shapes.onnx shapes-int8.stretto pictures/*.png
"""

import sys

import numpy as np
from PIL import Image

import stretto

model, target, *pictures = sys.argv[1:]
(port,) = stretto.load(model).inputs
_, _, height, width = port.shape


def batches():
    """Each must be prepared just as it will be in use."""
    for picture in pictures:
        pixels = np.asarray(Image.open(picture).convert("RGB").resize((width, height)), np.float32) / 255
        yield {port.name: pixels.transpose(2, 0, 1)[np.newaxis]}


engine = stretto.quantize(model, batches(), max_error=0.05)
print(engine.quantization_report())
engine.save(target)
