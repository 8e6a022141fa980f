"""Runs a model on many machines with Ray: `pip install stretto[ray]`. Ray is imported only when it is needed."""

from stretto.ray._data import Predictor, map_batches
from stretto.ray._serve import deployment, serve

__all__ = ["Predictor", "deployment", "map_batches", "serve"]
