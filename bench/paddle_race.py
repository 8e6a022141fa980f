"""Times models beside Paddle Inference, and post-processing fused and unfused. It runs where Paddle is installed."""

import dataclasses
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from PIL import Image

import stretto
from bench.paddle_detection import LEGACY, POST_PROCESSING, RULES
from bench.paddle_inference import Predictor
from bench.race import PEER_TOLERANCE, TOLERANCE, Entry, Race, take_turns
from bench.suite import Array, Feeds, corpus_path, relative_error

Runner = Callable[[Feeds], list[Array]]
PHOTO = "photos/astronaut.png"


@dataclasses.dataclass(frozen=True)
class Detector:
    program: str
    params: str
    side: int
    normalise: Callable[[Array], Array]
    runs_in_paddle_3: bool


DETECTORS = {
    "ppocr-v3-det": Detector(
        "inference.pdmodel", "inference.pdiparams", 640, lambda rgb: (rgb - [124, 116, 104]) / [58, 57, 57], True
    ),
    "pyramidbox-lite": Detector(
        "__model__", "__param__", 512, lambda rgb: (rgb[..., ::-1] - [104, 117, 123]) / 127.5, False
    ),
}


def open_in_stretto(program: Path, threads: int, disabled_rules: tuple[str, ...] = ()) -> Runner:
    """With its sizes free, as they are in Paddle."""
    engine = stretto.load(program, threads=threads, disabled_rules=disabled_rules)
    return lambda feeds: list(engine.run(feeds).values())


def race(name: str, runners: Mapping[str, Runner], feeds: Feeds, judge: Runner, threads: int, rounds: int) -> Race:
    """The first runner is "stretto". One whose outputs are not the judge's is not timed."""
    expected, entries = judge(feeds), {}
    for engine, run in runners.items():
        error = max(relative_error(*pair) for pair in zip(run(feeds), expected, strict=True))
        agrees = error <= (TOLERANCE if engine == "stretto" else PEER_TOLERANCE)
        entries[engine] = Entry(error, problem=None if agrees else f"output differs by {error:.1e}")
    timed = [engine for engine, entry in entries.items() if not entry.problem]
    take_turns([(entries[engine], partial(runners[engine], feeds)) for engine in timed], rounds)
    own, *others = (entry.median_ms for entry in entries.values())
    rivals = [time for time in others if time]
    return Race(name, threads, entries, None, min(rivals) / own if own and rivals else None)


def race_detectors(threads: int, rounds: int) -> Iterator[Race]:
    for name, detector in DETECTORS.items():
        folder, photo = corpus_path(f"paddle/{name}"), corpus_path(PHOTO)
        if folder is None or photo is None:
            print(f"{name} is left out: STRETTO_CORPUS names no folder with it and {PHOTO}", file=sys.stderr)
            continue
        if not (LEGACY or detector.runs_in_paddle_3):
            continue
        program, side = folder / detector.program, detector.side
        in_paddle = partial(Predictor, program, folder / detector.params, threads=threads)
        judge = in_paddle()
        pixels = detector.normalise(np.asarray(Image.open(photo).convert("RGB").resize((side, side))))
        feeds = dict.fromkeys(judge.inputs, np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32))
        runners = {
            "stretto": open_in_stretto(program, threads),
            "paddle": in_paddle(optimized=True),
            "paddle with oneDNN": in_paddle(optimized=True, onednn=True),
        }
        yield race(f"{name} {side}x{side}, Paddle {paddle.__version__}", runners, feeds, judge, threads, rounds)


def race_post_processing(threads: int, rounds: int) -> Iterator[Race]:
    for name, case in POST_PROCESSING.items():
        with tempfile.TemporaryDirectory() as folder:
            program = case.save(Path(folder))
            runners = {
                "stretto": open_in_stretto(program, threads),
                "unfused": open_in_stretto(program, threads, RULES),
            }
            yield race(name, runners, case.feeds(), runners["unfused"], threads, rounds)


if __name__ == "__main__":
    part, threads, rounds, result = sys.argv[1:]
    races = {"detectors": race_detectors, "post-processing": race_post_processing}[part](int(threads), int(rounds))
    Path(result).write_text(json.dumps([dataclasses.asdict(each) for each in races]))
