"""Classifies a dataset on a Ray cluster: the one that RAY_ADDRESS names, or a new local one. It needs stretto[ray]."""

from pathlib import Path

import numpy as np
import ray

import stretto.ray

DEMO = Path(__file__).parent / "demo"

# White squares in 100 places.
images = np.zeros((100, 3, 32, 32), np.float32)
for image, (top, left) in zip(images, np.ndindex(10, 10), strict=True):
    image[:, 3 + top : 19 + top, 3 + left : 19 + left] = 1
dataset = ray.data.from_numpy(np.split(images, 4))

# An engine is sent to the workers, so they need no copy of the file.
engine = stretto.load(DEMO / "shapes.onnx")
results = stretto.ray.map_batches(dataset, engine, columns={"image": "data"}, batch_size=16)

labels = (DEMO / "labels.txt").read_text().splitlines()
answers = [labels[row["logits"].argmax()] for row in results.iter_rows()]
print(f"{answers.count('square')} of {len(answers)} are squares")
