"""`critter train`: from recordings or video to a model folder with a report."""

import itertools
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from critter.launch.batch.resuming import resuming
from critter.perception.video.files import UNFINISHED, VERSION, WEIGHTS, need_torch
from critter.perception.video.inputs import Input, open_input
from critter.robot.errors import CritterError
from critter.robot.storage.files import check_unused, write_summary

_CHECKPOINT = "checkpoint.safetensors"

Progress = Callable[[str, int, int | None, str], None]
"""Takes a stage's name, how much of it is done, out of how much if that is known, and a remark."""


def train(
    runs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    arch: str | None = None,
    preset: str | None = None,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    device: str | None = None,
    camera: str | None = None,
    fps: float | None = None,
    include: Collection[str] = (),
    progress: Progress = lambda *_: None,
) -> dict[str, Any]:
    """Train a video model, and give what its summary.json holds. The same call goes on with one that was cut short.

    With no `arch`, an arm's pushes train flow, and any other video trains sna.
    """
    began, out = time.monotonic(), Path(out)
    paths = [Path(run) for run in ([runs] if isinstance(runs, str | Path) else runs)]
    columns: list[str] = []
    if not (inputs := [open_input(path, camera, fps, include, columns) for path in paths]):
        raise CritterError("Give at least one run to train on.")
    blade = inputs[0].blade
    if len({each.palette is None for each in inputs}) > 1:
        raise CritterError("Some of these inputs are a puck's pushes and some are not. One model cannot learn both.")
    if any(bool(each.blade) != bool(blade) for each in inputs):
        raise CritterError("Some of these inputs are an arm's pushes and some are not. One model cannot learn both.")
    chosen = [] if arch or blade else ["Training sna, since flow learns only from the pushes of `play` and `push`."]
    arch = arch or ("flow" if blade else "sna")
    need_torch()
    if not (out / UNFINISHED).is_file():
        check_unused(out)
    import torch

    from critter.launch.report.training import write_training_report
    from critter.perception.video import models, training
    from critter.perception.video.errors import prediction_errors

    settings = models.settings_for(arch, preset, set or {})
    clips = itertools.chain.from_iterable(each.clips() for each in inputs)
    first = next(clips)
    clips = itertools.chain([first], clips)
    model = models.build(arch, settings, first.actions.shape[1], blade, seed)
    model.palette = inputs[0].palette
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        model.to(device)
    except (RuntimeError, AssertionError) as error:
        raise CritterError(f"Cannot train on the device '{device}': {error!s:.100}") from None
    job = {
        "arch": arch,
        "settings": msgspec.to_builtins(settings),
        "seed": seed,
        "inputs": list(map(_identity, paths, inputs)),
    }
    if camera or fps or include:
        job["taken"] = {"camera": camera, "fps": fps, "include": sorted(include)}

    def on_step(step: int, losses: list[float]) -> None:
        remark = ", ".join(f"{name} {loss:.4g}" for name, loss in zip(("loss", "held out"), losses[1:], strict=False))
        progress("Training", step, settings.steps, remark)

    with (
        resuming(out / UNFINISHED, job, "training", lambda: (out / _CHECKPOINT).exists() or (out / WEIGHTS).exists()),
        closing(training.Data(model, clips, out, lambda n: progress("Reading actions", n, None, ""))) as data,
    ):
        resumed = (out / _CHECKPOINT).exists()
        curve = training.fit(model, data, seed, out / _CHECKPOINT, on_step)
        progress("Validating", 0, None, "")
        origins = sorted({origin for each in inputs for origin in each.origins})
        models.save_model(model.eval(), out / WEIGHTS, origins)
        summary = {
            "version": VERSION,
            "arch": arch,
            "settings": job["settings"],
            "seed": seed,
            "origins": origins,
            "device": device,
            "parameters": len(model.flat()),
            "actions": data.actions,
            "clips": data.clips,
            "held_out": data.validated,
            "resumed": resumed,
            "notes": chosen + [note for each in inputs for notes in each.notes for note in notes],
            "errors": prediction_errors(model, data.kept),
            "curve": curve,
        }
        write_training_report(out, model, data.kept, summary)
        summary["wall_seconds"] = round(time.monotonic() - began, 1)
        write_summary(out, summary)
    (out / _CHECKPOINT).unlink(missing_ok=True)
    return summary


def _identity(path: Path, opened: Input) -> list[Any]:
    return [path.resolve().name, sum(file.stat().st_size for file in opened.files)]
