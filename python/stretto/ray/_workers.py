"""What a worker needs to make its engine: a way to load it, and its share of a machine."""

import importlib
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import stretto

# A path must be the same on every node. An engine or a model's bytes are sent to the workers.
Model: TypeAlias = stretto.Engine | str | os.PathLike[str] | bytes
Loader: TypeAlias = "partial[stretto.Engine]"


def import_ray(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"this needs {module}; `pip install 'stretto[ray]'` installs it") from error


def loader_of(model: Model, options: Mapping[str, Any]) -> Loader:
    """The options are those of `stretto.load`, and replace an engine's own."""
    if isinstance(model, stretto.Engine):
        return partial(model._loader(), **options)
    # A worker has another current folder.
    source = Path(model).absolute() if isinstance(model, str | os.PathLike) else model
    return partial(stretto.load, source, **options)


def resources_of(load: Loader) -> dict[str, float]:
    """Ray gives each worker that asks for a GPU its own, as the device 0."""
    threads = load.keywords["threads"]
    if not isinstance(threads, int) or threads < 1:
        raise stretto.InvalidArgumentError(
            f"threads must be 1 or more, since Ray reserves as many cores, not {threads!r}"
        )
    return {"num_cpus": threads, "num_gpus": int(load.keywords.get("backend", "cpu").startswith("cuda"))}


def expect_stateless(engine: stretto.Engine) -> stretto.Engine:
    if variables := [variable["name"] for variable in engine.summary(as_dict=True)["variables"]]:
        raise stretto.UnsupportedError(
            f"the model keeps {variables} between runs, so each result would depend on what its worker had run before"
        )
    return engine
