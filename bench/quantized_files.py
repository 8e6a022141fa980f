"""Calibrates the suite's models in Stretto and in the peers, all on the same batches, and keeps what they make."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.isolation import isolated
from bench.suite import SUITE, Feeds, cached_file

BATCHES = 8


def calibration_batches(name: str) -> Iterator[Feeds]:
    """Seed 0 is left for the timed inputs."""
    return (SUITE[name].feeds(seed) for seed in range(1, BATCHES + 1))


def write_ranges(name: str, source: Path, target: Path) -> None:
    import stretto

    stretto.quantize(source, calibration_batches(name), save_ranges=target, progress=False)


def quantize_in_onnxruntime(source: Path, target: Path, batches: Iterator[Feeds], **options: object) -> None:
    """Its static quantiser, in the form that it recommends for x86: QDQ, uint8 values and int8 weights by channel."""
    from onnxruntime import quantization

    class Reader:
        def get_next(self) -> Feeds | None:
            return next(batches, None)

    logging.disable(logging.WARNING)  # it advises on every tensor that it leaves alone
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(source, target, Reader(), per_channel=True, **types, **options)
    logging.disable(logging.NOTSET)


def write_onnxruntime_static(name: str, source: Path, target: Path) -> None:
    only_products = {"op_types_to_quantize": ["MatMul", "Gemm"]} if SUITE[name].free_axes else {}
    quantize_in_onnxruntime(source, target, calibration_batches(name), **only_products)


def write_onnxruntime_dynamic(name: str, source: Path, target: Path) -> None:
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    quantization.quantize_dynamic(source, target, per_channel=True, weight_type=quantization.QuantType.QInt8)


def write_openvino(name: str, source: Path, target: Path) -> None:
    """A folder that holds model.xml and its weights."""
    import nncf
    import openvino

    quantized = nncf.quantize(
        openvino.Core().read_model(source),
        nncf.Dataset(list(calibration_batches(name))),
        subset_size=BATCHES,
        model_type=nncf.ModelType.TRANSFORMER if SUITE[name].free_axes else None,
    )
    target.mkdir()
    openvino.save_model(quantized, target / "model.xml", compress_to_fp16=False)


FORMS: dict[str, Callable[[str, Path, Path], None]] = {
    "ranges.json": write_ranges,
    "static.onnx": write_onnxruntime_static,
    "dynamic.onnx": write_onnxruntime_dynamic,
    "openvino": write_openvino,
}


def quantized_file(name: str, source: Path, form: str) -> Path:
    """One of FORMS for the exported file of a model of the suite, made first if it is missing."""
    path = cached_file(f"{source.stem}.int8.{form}", lambda target: isolated(FORMS[form], name, source, target))
    return path / "model.xml" if path.is_dir() else path
