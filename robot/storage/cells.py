"""Cells as people spell them: numbers in any locale's style, and dates."""

import warnings

import numpy as np
import pandas as pd

from critter.robot.errors import CritterError
from critter.robot.storage.layout import MISSING, Layout

_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"
_LARGEST = 1e30
"""Beyond this a reading is a logger's mark for "none", and would overflow when squared."""


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell.strip()))


def numbers(cells: pd.DataFrame, layout: Layout, decimal: str | None) -> dict[int, np.ndarray]:
    """The columns in which most cells that say anything are numbers. Their other cells are NaN."""
    spelt = {i: _tidy(cells[i]) for i in cells if cells[i].dtype.kind not in "biuf"}
    marks = {i: _decimal_marks(text) for i, text in spelt.items() if layout.commas or text.str.contains(",").any()}
    everywhere = set().union(*marks.values())
    columns = {}
    for i in cells:
        if i in spelt:
            text = spelt[i]
            if i in marks:
                mark = decimal or _choose_mark(text, marks[i] or everywhere, layout, layout.names[i])
                grouping = "\\." if mark == "," else ","
                grouped = text.str.fullmatch(_GROUPED % grouping + rf"(\{mark}\d*)?")
                text = text.where(~grouped, text.str.replace(grouping, "", regex=True)).str.replace(mark, ".")
            parsed = pd.to_numeric(text, errors="coerce")
            if parsed.notna().sum() <= (~text[parsed.isna()].str.fullmatch(MISSING)).sum():
                continue
            column = parsed.reindex(cells.index).to_numpy(float, na_value=np.nan)
        else:
            column = cells[i].to_numpy(float)
        column = np.where(np.abs(column) < _LARGEST, column, np.nan)
        if np.isfinite(column).any():
            columns[i] = column
    return columns


def times(column: pd.Series) -> np.ndarray | None:
    """Seconds, from dates or times of day. Day first or month first, whichever runs more evenly."""
    text = column.astype(str).str.strip()
    if text.str.fullmatch(r"\d+:\d\d:\d\d(?:[.,]\d+)?").all():
        return pd.to_timedelta(text.str.replace(",", "."), errors="coerce").dt.total_seconds().to_numpy()
    readings = []
    for day_first in (False, True):
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(text, errors="coerce", dayfirst=day_first, utc=True)
        if parsed.notna().mean() > 0.5:
            readings.append((parsed - parsed.min()).dt.total_seconds().to_numpy())
    return min(readings, key=lambda s: (np.isnan(s).sum(), np.nansum(np.abs(np.diff(s)))), default=None)


def _tidy(column: pd.Series) -> pd.Series:
    """The cells that are not empty, without spaces between thousands or a unit that most of them share."""
    text = column.dropna().astype(str).str.strip()
    odd = pd.to_numeric(text, errors="coerce").isna()
    fixed = text[odd].str.normalize("NFKC").str.replace("\u2212", "-").str.lower().replace({"true": "1", "false": "0"})
    fixed = fixed.str.replace(r"(?<=\d)[ '\u2019](?=\d{3}(\D|$))", "", regex=True)
    units = fixed.str.extract(r"^[-+\d.,]*\d(\s*[%°a-zµμ/]{1,5})$")[0].value_counts()
    if len(units) and units.iloc[0] > len(text) / 2:
        fixed = fixed.str.removesuffix(units.index[0])
    return text.mask(odd, fixed)


def _decimal_marks(text: pd.Series) -> set[str]:
    """The marks that some cell proves to be decimal: 0,5 and 1.234,5 do, and 1,234 does not."""
    proven = set()
    for mark, other in (",.", ".,"):
        plain = text.str.fullmatch(rf"[-+]?\d*\{mark}\d+([eE][-+]?\d+)?") & ~text.str.fullmatch(_GROUPED % f"\\{mark}")
        after_groups = text.str.fullmatch(_GROUPED % f"\\{other}" + rf"(\{mark}\d+|\{other}\d{{3}})")
        if (plain | after_groups).any():
            proven.add(mark)
    return proven


def _choose_mark(text: pd.Series, proven: set[str], layout: Layout, name: str) -> str:
    doubtful = text[text.str.fullmatch(_GROUPED % ",")]
    if len(proven) == 1:
        return next(iter(proven))
    if not len(doubtful):
        return "," if text.str.fullmatch(r"[-+]?\d*,\d+").any() else "."
    if layout.separator == ";" and not proven:  # spreadsheets use semicolons where the comma is taken
        return ","
    raise CritterError(
        f"In the column '{name}', the comma in {doubtful.iloc[0]} could mark decimals or thousands. "
        "Give --decimal , or --decimal ."
    )
