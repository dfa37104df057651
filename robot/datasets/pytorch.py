"""Rows at a fixed rate, as a map-style torch dataset."""

import os
import tempfile
import weakref
from bisect import bisect_right
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from critter.robot.datasets.run import Run, Sampling, Span
from critter.robot.errors import CritterError


class Steps(Dataset[dict[str, Any]]):
    """Its numbers wait in a temporary file and its pictures stay where they are. It holds nothing open, so that a
    DataLoader's workers can share it however they are started.
    """

    def __init__(self, run: Run, sampling: Sampling, horizon: int | None) -> None:
        if horizon is not None and horizon < 1:
            raise CritterError("The horizon must be at least 1.")
        self._run, self._cameras, self._horizon = run, sampling.cameras, horizon
        self.fps, self.notes = sampling.fps, sampling.notes
        numbers = [("values", "f4", (len(run.names),)), ("action", "f4", (len(run.action_names),))]
        self._record = np.dtype([("t", float), ("source", "S8"), ("captured", float, (len(self._cameras),)), *numbers])
        self._spans: list[Span] = []
        self._bounds = [0]
        descriptor, self._path = tempfile.mkstemp(prefix="critter-rows-")
        weakref.finalize(self, _remove, self._path, os.getpid())
        with os.fdopen(descriptor, "wb") as file:
            for rows in run.rows(sampling):
                records = np.zeros(len(rows.t), self._record)
                records["t"], records["values"], records["action"] = rows.t, rows.values, rows.action
                records["source"] = [source.partition(":")[0].encode("ascii", "replace") for source in rows.source]
                for i, camera in enumerate(self._cameras):
                    records["captured"][:, i] = rows.captured[camera]
                records.tofile(file)
                self._spans.append(rows.span)
                self._bounds.append(self._bounds[-1] + len(records))

    def __len__(self) -> int:
        return self._bounds[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        part = bisect_right(self._bounds, index)
        span, count = self._spans[part - 1], min(self._horizon or 1, self._bounds[part] - index)
        records = np.fromfile(self._path, self._record, count, offset=index * self._record.itemsize)
        item: dict[str, Any] = {
            "values": torch.tensor(records["values"][0].copy()),
            "action": torch.tensor(records["action"][0].copy()),
            "t": float(records["t"][0]),
            "episode": span.number,
            "task": span.task,
            "source": records["source"][0].decode(),
        }
        if self._horizon:  # past its episode's end, the last action is repeated
            ahead = np.arange(self._horizon)
            item["action"] = torch.tensor(records["action"][np.minimum(ahead, count - 1)])
            item["padded"] = torch.tensor(ahead >= count)
        for camera, captured in zip(self._cameras, records["captured"][0], strict=True):
            (picture,) = self._run.pictures_at(span, camera, np.array([captured]))
            item[f"images.{camera}"] = torch.tensor(picture).permute(2, 0, 1) / 255
        return item


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # not a forked worker
        Path(path).unlink(missing_ok=True)
