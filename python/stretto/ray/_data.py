"""Runs a model over the rows of a Ray dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import stretto
from stretto._arrays import Array
from stretto.ray._workers import Loader, Model, expect_stateless, import_ray, loader_of, resources_of


class Predictor:
    """The class to give `Dataset.map_batches`: it turns a batch of columns into one with the model's outputs.

    Args:
        model: An engine, or what `stretto.load` takes.
        columns: By input, the column that feeds it; by default the one of its own name.
        keep: The columns that pass through; by default all that feed no input.
        threads: How many threads each run may use.
        options: Those of `stretto.load`.
    """

    def __init__(
        self,
        model: Model,
        columns: Mapping[str, str] | None = None,
        keep: Sequence[str] | None = None,
        threads: int = 1,
        **options: Any,
    ) -> None:
        self._engine = expect_stateless(loader_of(model, options | {"threads": threads})())
        self._columns = {port.name: port.name for port in self._engine.inputs}
        if unknown := [name for name in columns or {} if name not in self._columns]:
            raise stretto.InvalidArgumentError(f"columns names {unknown}, but the inputs are {list(self._columns)}")
        self._columns.update(columns or {})
        self._keep = [keep] if isinstance(keep, str) else keep

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        read = list(self._columns.values())
        keep = [name for name in batch if name not in read] if self._keep is None else self._keep
        if missing := [name for name in (*read, *keep) if name not in batch]:
            raise stretto.BadInputError(f"the dataset lacks the columns {missing}; it has {list(batch)}")
        outputs = self._engine.run({name: _dense(column, batch[column]) for name, column in self._columns.items()})

        rows = len(next(iter(batch.values())))
        for name, array in outputs.items():
            if array.shape[:1] != (rows,):
                raise stretto.BadInputError(
                    f'the output "{name}" is {list(array.shape)} for a batch of {rows} rows, so it is no column; '
                    "choose others with `outputs`"
                )
            if name in keep:
                raise stretto.BadInputError(f'the output "{name}" would replace a column; leave that out of `keep`')
        return {name: batch[name] for name in keep} | outputs


def _dense(name: str, column: Array) -> Array:
    """Ray gives a column of lists, or of arrays that may differ in shape, as an array of objects."""
    if column.dtype != object:
        return column
    try:
        return np.stack(list(column))
    except ValueError as error:
        raise stretto.BadInputError(
            f'the rows of the column "{name}" differ in shape; pad them, or use a batch_size of 1'
        ) from error


class _StoredPredictor(Predictor):
    """Takes its loader from Ray's object store, so that a model's bytes reach each node once."""

    def __init__(self, reference: object, columns: Mapping[str, str] | None, keep: Sequence[str] | None) -> None:
        load: Loader = import_ray("ray").get(reference)
        super().__init__(load.args[0], columns, keep, **load.keywords)


def map_batches(
    dataset: Any,
    model: Model,
    *,
    batch_size: int = 32,
    workers: int | None = None,
    columns: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    threads: int = 1,
    remote_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """The dataset with the model's outputs as columns. If a worker dies, its unfinished blocks are run again.

    `workers` is how many processes hold an engine; by default Ray adds them as it needs and can. Each reserves
    `threads` cores, and on `cuda` a GPU; `remote_options` go to `Dataset.map_batches`, and may say otherwise.
    The other arguments are those of `Predictor`.
    """
    data = import_ray("ray.data")
    load = loader_of(model, options | {"threads": threads})
    resources = resources_of(load) | dict(remote_options or {})
    return dataset.map_batches(
        _StoredPredictor,
        fn_constructor_args=(import_ray("ray").put(load), columns, keep),
        batch_size=batch_size,
        batch_format="numpy",
        compute=data.ActorPoolStrategy(size=workers),
        **resources,
    )
