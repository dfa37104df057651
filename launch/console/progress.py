"""Progress through long work: a bar on a terminal, and a line at each tenth anywhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import MofNCompleteColumn, Progress, TextColumn


@contextmanager
def progress_bar(unit: str = "") -> Iterator[Callable[[str, int, int | None, str], None]]:
    """Yields a function of the stage's name, how much is done, out of how much if that is known, and a remark."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[remark]}", markup=False)
    with Progress(*columns, transient=True) as bar:
        task, shown = bar.add_task("Starting", total=None, remark=""), ("", 0)

        def show(stage: str, done: int, total: int | None, remark: str) -> None:
            nonlocal task, shown
            if stage != shown[0]:
                bar.remove_task(task)
                task = bar.add_task(stage, total=total, remark="")
            bar.update(task, completed=done, remark=remark)
            if shown != (shown := (stage, 10 * done // total if total else 0)) and not bar.console.is_terminal:
                share = f": {done:,} of {total:,}{unit} ({done / total:.0%})" if total else ""
                print(f"{stage}{share} {remark}".rstrip(), flush=True)

        yield show
