"""Anyone's table of sensor readings, as spreadsheets and loggers really save them."""

import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.storage.cells import is_missing, numbers, times
from critter.robot.storage.layout import Layout, find_layout

_CLOCK_NAME = re.compile(
    r"(^|[^a-z])(t|(local|date|unix|wall)?time(stamp)?|stamp|date|elapsed|epoch|secs?|seconds|ms|millis)([^a-z]|$)"
)
_COUNTER_NAME = re.compile(r"|#|n|no\.?|id|idx|index|seq|step|row|frame|sample|tick|unnamed.*")
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum|average|mean|min|max|count|median|std\w*)\b", re.IGNORECASE)
_GAP = 5
"""A step in time this many times the usual one is a gap."""


@dataclass(frozen=True)
class Table:
    names: list[str]
    values: np.ndarray
    """(rows, names), with NaN for what is missing."""
    gaps: np.ndarray
    """For each row, whether time jumped just before it."""
    notes: tuple[str, ...] = ()
    """What was left out, and why."""


def read_table(path: Path, decimal: str | None = None) -> Table:
    """Read the numeric columns. `decimal` settles whether 1,234 has a decimal comma, if the file does not."""
    try:
        if path.stat().st_size > limits.TABLE_BYTES:
            raise CritterError(f"It is over the limit of {limits.TABLE_BYTES >> 30} GB. Split it.")
        text = charset_normalizer.from_path(path).best()
        if text is None or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise CritterError("It is not a text file. Save it as CSV.")
        return _parse(io.StringIO(str(text).lstrip("\ufeff"), newline=None).read(), decimal)
    except OSError as error:
        raise CritterError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except CritterError as error:
        raise CritterError(f"Cannot read {path} as a table. {error}") from None


def _parse(text: str, decimal: str | None) -> Table:
    layout = find_layout(text)
    cells = _read_cells(text, layout)
    columns = numbers(cells, layout, decimal)
    if not columns:
        raise CritterError("It has no column of numbers.")
    kept = _data_rows(cells, columns)
    cells, columns = cells[kept], {i: column[kept] for i, column in columns.items()}
    names = _unique([name or f"column_{i + 1}" for i, name in enumerate(layout.names)])
    clocks = _clocks(layout, cells, columns)
    sensors = [i for i in columns if i not in clocks]
    if not sensors or len(cells) < 2:
        raise CritterError("It needs at least two rows, and a column of numbers besides the time.")
    values = np.column_stack([columns[i] for i in sensors])
    if layout.names[0].lower() == "localtime" and (values[0] == -1).mean() > 0.5:
        values[0] = np.nan  # a Critterbot's log opens with a row of placeholders

    notes = [f"Time or row number, not predicted: {', '.join(names[i] for i in clocks)}."] if clocks else []
    if words := [names[i] for i in cells if i not in columns and i not in clocks and cells[i].notna().any()]:
        notes.append(f"Not numbers, left out: {', '.join(words)}.")
    if missing := int(np.isnan(values).sum()):
        notes.append(f"Readings that are missing or not numbers: {missing:,}.")
    finest = max(clocks.values(), key=lambda clock: len(np.unique(clock)), default=np.arange(len(values)))
    return Table([names[i] for i in sensors], values, _gaps(finest), notes=tuple(notes))


def _gaps(clock: np.ndarray) -> np.ndarray:
    """Rows before which a clock jumps ahead or goes back."""
    steps = np.diff(clock, prepend=clock[0])
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    return np.abs(steps) > _GAP * usual


def _read_cells(text: str, layout: Layout) -> pd.DataFrame:
    width = len(layout.names)
    body = re.sub(r"(?m)^(# |```).*", "", text.split("\n", layout.first_line)[-1])
    if layout.separator:
        body = re.sub(rf"(?m){re.escape(layout.separator)}+$", "", body) if layout.padded else body
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                io.StringIO(body),
                sep=layout.separator or r"\s+",
                names=range(width + 1),  # one more, to catch rows that are too long
                index_col=False,
                skipinitialspace=layout.separator != "\t",
                keep_default_na=False,
                na_values=[""],
                dtype=object if layout.commas else None,
                low_memory=False,
            )
    except pd.errors.ParserWarning:
        raise CritterError(f"Its first row of data has more than {width} cells.") from None
    except ValueError as error:
        line = re.search(r"in line (\d+)", str(error))
        if not line:
            raise CritterError("A quotation mark is never closed. Remove it.") from None
        raise CritterError(f"Line {int(line[1]) + layout.first_line} has more than {width} cells.") from None
    if (long := cells.pop(width).notna()).any():
        raise CritterError(f"Row {long.argmax() + 1} of the data has more than {width} cells.")
    if not layout.separator and (short := cells[width - 1].isna()[:-1]).any():
        raise CritterError(
            f"Row {short.argmax() + 1} of the data has under {width} cells, and with spaces between cells nothing "
            "says which is missing. Write NaN in its place."
        )
    return cells


def _data_rows(cells: pd.DataFrame, columns: dict[int, np.ndarray]) -> np.ndarray:
    """All but empty rows, repeated headers, remarks, and totals at the foot. A row of NaN is data."""
    kept = np.logical_or.reduce([np.isfinite(column) for column in columns.values()])
    for row in np.flatnonzero(~kept & cells.notna().any(axis=1).to_numpy()):
        words = [cell for cell in cells.iloc[row].dropna().astype(str) if not is_missing(cell)]
        kept[row] = all(is_missing(str(cells.iloc[row, i])) for i in columns) and (
            not words or bool(re.match(r"\s*\d", words[0]))
        )
    for row in np.flatnonzero(kept)[:-9:-1]:
        label = next(iter(cells.iloc[row].dropna()), "")
        if not _TOTAL.match(str(label)) or cells.iloc[: len(cells) // 2].eq(label).any(axis=None):
            break
        kept[row] = False
    return kept


def _clocks(layout: Layout, cells: pd.DataFrame, columns: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The columns that are times or row numbers, by both their names and their values."""
    clocks = {}
    for i, name in enumerate(layout.names):
        is_clock = _CLOCK_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if is_clock or (_COUNTER_NAME.fullmatch(name.lower()) and (name or i == 0)):
            clock = columns[i] if i in columns else times(cells[i])
            if clock is None:
                continue
            regular = not is_clock or name == "T"
            if _runs_forward(clock, regular):
                clocks[i] = clock
            elif not regular and (i == 0 or _CLOCK_NAME.fullmatch(name.lower())) and _runs_forward(-clock, regular):
                raise CritterError(f"Its column '{name}' runs backwards. Sort the rows oldest first.")
    return clocks


def _runs_forward(clock: np.ndarray, regular: bool) -> bool:
    """Whether a column is a clock. `regular` asks for even steps too, where its name leaves doubt."""
    steps = np.diff(clock[np.isfinite(clock)])
    moves = steps[steps != 0]
    if not len(moves) or (regular and np.mean(np.abs(steps / np.median(moves) - 1) < 0.2) < 0.9):
        return False
    return bool((moves < 0).sum() <= max(0.02 * len(moves), len(moves) > 20))


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
