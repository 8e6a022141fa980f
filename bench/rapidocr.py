"""Has RapidOCR read a page, on ONNX Runtime's sessions and on Stretto's drop-in for them."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.race import REFERENCE, TOLERANCE, Entry, Race, take_turns
from bench.suite import Array, relative_error

SESSIONS = {"stretto": "stretto.compat.onnxruntime", REFERENCE: "onnxruntime"}
# Those that come with the package. Naming them keeps it from looking for others.
MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
LINES = (
    "Harbour timetable",
    "The first ferry leaves the north pier at 06:45,",
    "and the last one returns shortly before midnight.",
    "Tickets cost 12.50 each.",
    "Bicycles travel free, but dogs must stay on deck.",
    "In fog or high wind, a bus takes the coast road instead.",
    "Allow 35 minutes more.",
    "Lost property is kept for six weeks in room 204.",
    "Please turn over",
)


def draw_page() -> Array:
    """`LINES` in black on white. The last is upside down, for the classifier to turn."""
    page = Image.new("RGB", (800, 800), "white")
    for number, text in enumerate(LINES):
        strip = Image.new("RGB", (page.width, 80), "white")
        ImageDraw.Draw(strip).text((40, 20), text, "black", ImageFont.load_default(28 if number else 40))
        page.paste(strip.rotate(180 if text == LINES[-1] else 0), (0, 40 + 80 * number))
    return np.asarray(page)


def open_reader(engine: str, threads: int, page: Array) -> tuple[Any, Any]:
    """RapidOCR on that engine's sessions, and its reading of the page. It opens each model at its first use."""
    import rapidocr

    folder = Path(rapidocr.__file__).parent / "models"
    settings: dict[str, object] = {f"{stage}.model_path": str(folder / name) for stage, name in MODELS.items()}
    settings |= {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": threads}
    session = importlib.import_module(SESSIONS[engine]).InferenceSession
    with mock.patch("rapidocr.inference_engine.onnxruntime.main.InferenceSession", session):
        reader = rapidocr.RapidOCR(params=settings)
        return reader, reader(page)


def check(reading: Any, expected: Any) -> Entry:
    if reading.txts != expected.txts:
        return Entry(problem=f"read {reading.txts}, but ONNX Runtime read {expected.txts}")
    error = relative_error(np.array(reading.scores), np.array(expected.scores))
    return Entry(error) if error <= TOLERANCE else Entry(problem=f"scores differ from ONNX Runtime's by {error:.1e}")


def race_rapidocr(threads: int, rounds: int) -> Race:
    """The whole of a call, with RapidOCR's own work on the picture."""
    page = draw_page()
    opened = {engine: open_reader(engine, threads, page) for engine in SESSIONS}
    entries = {engine: check(reading, opened[REFERENCE][1]) for engine, (_, reading) in opened.items()}
    calls: dict[str, Callable[[], object]] = {engine: partial(reader, page) for engine, (reader, _) in opened.items()}
    take_turns([(entry, calls[engine]) for engine, entry in entries.items() if not entry.problem], rounds)
    own, peer = entries["stretto"].median_ms, entries[REFERENCE].median_ms
    speedup = peer / own if own and peer else None
    return Race("rapidocr", threads, entries, speedup, speedup)
