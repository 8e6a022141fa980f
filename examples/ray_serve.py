"""Serves a model on Ray, and asks it one question. It needs stretto[ray].

python ray_serve.py [PORT]
"""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np

import stretto.ray

DEMO = Path(__file__).parent / "demo"

# On a cluster that `ray start` began, the server outlives this script.
engine = stretto.load(DEMO / "shapes.onnx")
url = stretto.ray.serve(engine, "shapes", port=int(sys.argv[1]) if sys.argv[1:] else 8000)

# Any client of the Open Inference Protocol will do, such as tritonclient.
image = np.zeros((1, 3, 32, 32), np.float32)
image[..., 8:24, 8:24] = 1
message = {"inputs": [{"name": "image", "datatype": "FP32", "shape": image.shape, "data": image.tolist()}]}
request = Request(f"{url}/v2/models/shapes/infer", json.dumps(message).encode(), {"Content-Type": "application/json"})
with urlopen(request) as response:
    (logits,) = json.load(response)["outputs"]
print((DEMO / "labels.txt").read_text().splitlines()[np.argmax(logits["data"])])
