"""Models that other people exported agree with Paddle Inference: legacy ones in Paddle 2, and JSON in Paddle 3."""

import numpy as np
import pytest

import stretto
from bench.paddle_inference import Predictor
from bench.paddle_models import MODELS
from bench.suite import relative_error
from paddle_corpus import SIZES, assert_finds_the_face, files
from paddle_support import LEGACY, assert_agrees, assert_same_detections, corpus


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.program.endswith(".json") != LEGACY])
def test_model_agrees(name, tmp_path):
    program, params = files(name, corpus(f"paddle/{name}"), tmp_path)
    engine, reference = stretto.load(program, params=params, threads=1), Predictor(program, params)
    assert [port.name for port in engine.inputs] == list(reference.inputs)
    assert [port.name for port in engine.outputs] == reference.output_names

    for size in SIZES[name]:
        images = [MODELS[name].image(corpus(f"photos/{photo}.png"), size) for photo in ("astronaut", "chelsea")]
        firsts = []
        for image in [*images, np.concatenate(images)]:
            feeds = {engine.inputs[0].name: image}
            outputs, expected = list(engine.run(feeds).values()), reference(feeds)
            assert_agrees(outputs, expected, 1e-4)
            if expected[0].shape[1:] == (6,):
                assert_same_detections(outputs[0], expected[0])
            firsts.append(expected[0])
        assert relative_error(firsts[0], firsts[1]) > 1e-2, "the output depends on the input"
        if name == "pyramidbox-lite":
            assert_finds_the_face(engine(images[0])[0])
