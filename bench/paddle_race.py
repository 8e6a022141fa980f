"""Times models beside Paddle Inference, and post-processing fused and unfused. It runs where Paddle is installed."""

import dataclasses
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import paddle

import stretto
from bench.engines import Runner, runner_of
from bench.paddle_detection import POST_PROCESSING, RULES
from bench.paddle_inference import LEGACY, Predictor
from bench.paddle_models import MODELS
from bench.race import PEER_TOLERANCE, TOLERANCE, Entry, Race, take_turns
from bench.suite import Feeds, corpus_path, relative_error

PHOTO = "photos/astronaut.png"
# The side of each one's input. Paddle 3 has dropped one of pyramidbox-lite's operators.
DETECTORS = {"ppocr-v3-det": 640} | ({"pyramidbox-lite": 512} if LEGACY else {})


def open_in_stretto(program: Path, threads: int, disabled_rules: tuple[str, ...] = ()) -> Runner:
    """With its sizes free, as they are in Paddle."""
    return runner_of(stretto.load(program, threads=threads, disabled_rules=disabled_rules))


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
    for name, side in DETECTORS.items():
        folder, photo = corpus_path(f"paddle/{name}"), corpus_path(PHOTO)
        if folder is None or photo is None:
            print(f"{name} is left out: STRETTO_CORPUS names no folder with it and {PHOTO}", file=sys.stderr)
            continue
        model = MODELS[name]
        program = folder / model.program
        in_paddle = partial(Predictor, program, folder / str(model.params), threads=threads)
        judge = in_paddle()
        feeds = dict.fromkeys(judge.inputs, model.image(photo, (side, side)))
        runners: dict[str, Runner] = {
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
