"""Names the likeliest classes of a picture. It needs Pillow.

python classify.py demo/shapes.onnx demo/star.png demo/labels.txt
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import stretto

model, picture, label_file = sys.argv[1:]
engine = stretto.load(model)

# This model takes RGB from 0 to 1, channels first. Another may want a mean taken off too.
_, _, height, width = engine.inputs[0].shape
pixels = np.asarray(Image.open(picture).convert("RGB").resize((width, height)), np.float32) / 255
(logits,) = engine(pixels.transpose(2, 0, 1)[np.newaxis])

odds = np.exp(logits - logits.max())
labels = Path(label_file).read_text().splitlines()
for best in np.argsort(-logits)[:3]:
    print(f"{odds[best] / odds.sum():6.1%}  {labels[best]}")
