"""RapidOCR reads the same page alike on ONNX Runtime's sessions and on the drop-in."""

import numpy as np

from bench.rapidocr import LINES, draw_page, open_reader
from bench.suite import relative_error
from stretto.compat.onnxruntime import InferenceSession


def test_rapidocr_reads_the_same_text():
    page = draw_page()
    reader, reading = open_reader("stretto", 1, page)
    _, expected = open_reader("onnxruntime", 1, page)

    for stage in (reader.text_det, reader.text_cls, reader.text_rec):
        assert isinstance(stage.session.session, InferenceSession)
    assert reading.txts == expected.txts == LINES
    np.testing.assert_array_equal(reading.boxes, expected.boxes)
    assert relative_error(np.array(reading.scores), np.array(expected.scores)) <= 1e-4
