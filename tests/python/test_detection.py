"""Paddle's detection operators against the results that fixtures/make_paddle_detection.py has stored."""

import numpy as np
import pytest

import stretto
from support import FIXTURES

PROGRAM = FIXTURES / "paddle-detection.pdmodel"
STORED = np.load(PROGRAM.with_suffix(".npz"))


def feeds(engine, case):
    return {port.name: STORED[f"{case} {port.name}"] for port in engine.inputs}


@pytest.mark.parametrize("rules", [[], ["all"]], ids=["optimised", "as written"])
@pytest.mark.parametrize("backend", stretto.backends())
def test_agrees_with_paddle(backend, rules):
    engine = stretto.load(PROGRAM, backend=backend, disabled_rules=rules)
    assert ("detection_output" in engine.summary()) == (not rules)
    for case in ("found", "nothing"):
        for i, actual in enumerate(engine.run(feeds(engine, case)).values()):
            np.testing.assert_allclose(actual, STORED[f"{case} {i}"], rtol=1e-5, atol=1e-5, strict=True)


def test_an_empty_batch_has_no_detections():
    engine = stretto.load(PROGRAM)
    _, first_version, *later = engine.run({name: x[:0] for name, x in feeds(engine, "found").items()}).values()
    assert first_version.tolist() == [[-1]]
    assert all(len(x) == 0 for x in later)


def test_names_predictions_that_do_not_fit_the_priors():
    engine = stretto.load(PROGRAM)
    given = feeds(engine, "found")
    with pytest.raises(stretto.BadInputError, match=r"multiclass_nms.*there are 48 prior boxes, but scores for 40"):
        engine.run(given | {name: given[name][:, :40] for name in ("deltas", "scores")})


def test_names_channels_that_do_not_fit_the_anchors():
    with pytest.raises(stretto.Error, match=r"yolo_box.*need 8 channels, but the input has 9"):
        stretto.load(PROGRAM, shapes={"grid": [2, 9, 2, 3]})
