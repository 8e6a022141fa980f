"""Runs the example that needs a tokeniser and a model from Hugging Face."""

import subprocess
import sys

from support import DEMO


def test_embed_sentences():
    cat, rates, kitten = "A cat sleeps on the sofa.", "Interest rates rose.", "The kitten is napping."
    command = [sys.executable, DEMO.parent / "embed_sentences.py", cat, rates, kitten]
    first, second = (line.split(maxsplit=1) for line in subprocess.check_output(command, text=True).splitlines())
    assert (first[1], second[1]) == (kitten, rates)
    assert float(first[0]) > float(second[0]) + 0.3
