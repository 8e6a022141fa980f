"""GPT-2 with its cache as plain inputs and outputs: its file, and greedy decoding with any engine."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from bench.engines import Runner
from bench.suite import Array, Feeds, cached_file

REPOSITORY = "openai-community/gpt2"
CACHE = [f"{kind}_{layer}" for layer in range(12) for kind in ("key", "value")]


def decoder_file() -> Path:
    """The trained model as ONNX, downloaded and exported first if it is missing."""

    def write(path: Path) -> None:
        command = [sys.executable, "-m", "bench.export_decoder", str(path)]
        subprocess.run(command, check=True, cwd=Path(__file__).parent.parent, stdout=sys.stderr)

    return cached_file("gpt2_cached.torchscript.onnx", write)


def decoder_feeds(fresh: list[int], cache: list[Array] | None = None) -> Feeds:
    """The inputs for these tokens, after those in the cache."""
    cache = cache or [np.zeros((1, 12, 0, 64), np.float32)] * len(CACHE)
    mask = np.ones((1, cache[0].shape[2] + len(fresh)), np.int64)
    return {"tokens": np.array([fresh], np.int64), "mask": mask} | dict(zip(CACHE, cache, strict=True))


def decode_greedily(run: Runner, fresh: list[int], count: int, cache: list[Array] | None = None) -> list[int]:
    """The next `count` tokens."""
    tokens: list[int] = []
    while len(tokens) < count:
        logits, *cache = run(decoder_feeds(tokens[-1:] or fresh, cache))
        tokens.append(int(logits[0, -1].argmax()))
    return tokens
