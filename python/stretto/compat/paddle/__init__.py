"""Paddle Inference's Python interface over Stretto: `import stretto.compat.paddle as paddle_infer`."""

from stretto.compat.paddle._config import Config, PrecisionType
from stretto.compat.paddle._predictor import Predictor, PredictorPool, create_predictor, get_version
from stretto.compat.paddle._tensor import DataType, Tensor, get_num_bytes_of_data_type

__all__ = [
    "Config",
    "DataType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_version",
]
