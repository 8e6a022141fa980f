"""What lower precision gains in time and memory, and costs in accuracy, beside the peers' int8."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench.decoder import decode_greedily, decoder_feeds
from bench.engines import ENGINES, Runner, Workload, open_stretto, runner_of
from bench.quantized_files import quantized_file
from bench.race import REFERENCE, Entry, take_turns
from bench.suite import SUITE, Array

MODELS = ("resnet50", "mobilenet_v2", "bert_base")
BASELINE = "stretto f32"
OWN_INT8 = "stretto int8"
# Random weights amplify rounding far more than trained ones. With this RMS error, though, nothing is left.
TOLERANCE = 1.0
# "The history of the world is a history of the people who have lived in it, and"
PROMPT = [464, 2106, 286, 262, 995, 318, 257, 2106, 286, 262, 661, 508, 423, 5615, 287, 340, 11, 290]
DECODED_TOKENS = 32

# By label, an engine and what it opens.
Contenders = dict[str, tuple[str, Workload]]


@dataclass
class PrecisionRace:
    """Each form of one model. An entry's error is the RMS difference from ONNX Runtime's f32, over the RMS of that."""

    name: str
    threads: int
    entries: dict[str, Entry]
    weight_bytes: dict[str, int]

    def speedup(self, own: str, rival: str) -> float | None:
        """The least time of the entries whose labels start with `rival`, over that of `own`."""
        times = [
            entry.median_ms for label, entry in self.entries.items() if label.startswith(rival) and entry.median_ms
        ]
        own_time = self.entries[own].median_ms if own in self.entries else None
        return min(times) / own_time if times and own_time else None


def model_contenders(workload: Workload, peers: Sequence[str]) -> Contenders:
    """Quantises whatever has not been yet."""
    file = partial(quantized_file, workload.name, workload.path)
    options: dict[str, dict[str, object]] = {name: {"precision": name} for name in ("f32", "f16", "bf16")}
    options["int8"] = {"precision": "int8", "ranges": file("ranges.json")}
    contenders = {f"stretto {name}": ("stretto", replace(workload, options=own)) for name, own in options.items()}
    forms = {"onnxruntime int8": "static.onnx", "openvino int8": "openvino"}
    if SUITE[workload.name].free_axes:
        forms["onnxruntime int8, dynamic"] = "dynamic.onnx"
    for label, form in forms.items():
        if (peer := label.split()[0]) in peers:
            contenders[label] = (peer, replace(workload, path=file(form)))
    return contenders


def rms_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected))


def race_forms(
    workload: Workload,
    contenders: Contenders,
    threads: int,
    rounds: int,
    timed: Callable[[Runner], Callable[[], object]],
) -> PrecisionRace:
    """Checks each contender's first output, and then times the call that `timed` makes of it."""
    expected = ENGINES[REFERENCE](workload, threads)()(workload.feeds)[0]
    race = PrecisionRace(workload.name, threads, {}, {})
    running = []
    for label, (engine, own) in contenders.items():
        entry = race.entries[label] = Entry()
        try:
            opened = open_stretto(own, threads) if engine == "stretto" else None
            run = runner_of(opened) if opened else ENGINES[engine](own, threads)()
            entry.error = rms_error(run(workload.feeds)[0], expected)
        except Exception as failure:  # each peer has exception classes of its own
            entry.problem = f"failed: {failure}"
            continue
        if opened:
            race.weight_bytes[label] = opened.summary(as_dict=True)["packed_weight_bytes"]
        if entry.error < TOLERANCE:
            running.append((entry, timed(run)))
        else:
            entry.problem = f"output differs from ONNX Runtime's f32 by {entry.error:.1e}"
    take_turns(running, rounds)
    return race


def race_model(workload: Workload, contenders: Contenders, threads: int, rounds: int) -> PrecisionRace:
    return race_forms(workload, contenders, threads, rounds, lambda run: partial(run, workload.feeds))


def race_decoder(path: Path, threads: int, rounds: int) -> PrecisionRace:
    """Times the tokens after a prompt, one by one, with weights of each width."""

    def decoding(run: Runner) -> Callable[[], object]:
        _, *cache = run(decoder_feeds(PROMPT[:-1]))
        return partial(decode_greedily, run, PROMPT[-1:], DECODED_TOKENS, cache)

    workload = Workload(f"gpt2, {DECODED_TOKENS} tokens", path, decoder_feeds(PROMPT))
    contenders = {BASELINE: ("stretto", workload)}
    for weights in ("int8", "int4"):
        contenders[f"stretto {weights} weights"] = ("stretto", replace(workload, options={"weights": weights}))
    return race_forms(workload, contenders, threads, rounds, decoding)
