"""Batch inference on a Dask cluster."""

from __future__ import annotations

import contextlib
import pickle
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import distributed

import baton

__all__ = ["predict"]

# Enough to even out inputs of different lengths, and few enough to spare the scheduler.
TASKS_PER_THREAD = 16


def predict(
    client: distributed.Client,
    model: baton.Model | baton.Function,
    inputs: Iterable[Any],
    *,
    batch_size: int | None = None,
    progress: bool = True,
    **options: Any,
) -> list[Any]:
    """Calls the model on each input, and returns the results in their order.

    An input is a tuple of arguments, a dictionary of them by name, or the only one. `batch_size`
    inputs make one task, and `options` go to every call. The work of a worker that dies is done
    again by another.
    """
    items = list(inputs)
    if batch_size is None:
        threads = sum(client.nthreads().values()) or 1
        batch_size = max(1, len(items) // (threads * TASKS_PER_THREAD))
    if batch_size < 1:
        raise baton.ArgumentError(f"batch_size is {batch_size}, but must be at least 1")
    name = f"baton-{uuid.uuid4().hex}"
    resident = Resident(pickle.dumps(model))
    futures = []
    try:
        client.register_plugin(resident, name=name)
        starts = range(0, len(items), batch_size)
        batches = [Batch(name, at, items[at : at + batch_size], options) for at in starts]
        futures = client.map(run_batch, batches, key=[f"{name}-{at}" for at in starts])
        if progress and futures:
            distributed.progress(futures, notebook=False)
        return [result for batch in client.gather(futures) for result in batch]
    finally:
        client.cancel(futures)
        # A worker that dies or joins just now is no reason to lose the results, or their error.
        with contextlib.suppress(OSError, KeyError, ValueError):
            client.unregister_worker_plugin(name)


class Resident(distributed.WorkerPlugin):
    """The model on a worker.

    The scheduler sends a plug-in once to each worker, also to one that joins later. Scattered data
    would be lost with the last worker that held it.
    """

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled  # as bytes, so that the scheduler does not load it

    def setup(self, worker: distributed.Worker) -> None:
        self.model = pickle.loads(self.pickled)
        self.pickled = b""


class Batch:
    """Not a list or a data class, in which Dask would look for tasks and keys."""

    def __init__(self, plugin: str, first: int, items: list[Any], options: dict[str, Any]) -> None:
        self.plugin = plugin
        self.first = first
        self.items = items
        self.options = options


def run_batch(batch: Batch) -> list[Any]:
    resident: Any = distributed.get_worker().plugins[batch.plugin]
    results = []
    for index, item in enumerate(batch.items, batch.first):
        args = item if isinstance(item, tuple) else () if isinstance(item, Mapping) else (item,)
        named = item if isinstance(item, Mapping) else {}
        try:
            results.append(resident.model(*args, **named, **batch.options))
        except baton.Error as error:
            error.add_note(f"in input {index}")
            raise
    return results
