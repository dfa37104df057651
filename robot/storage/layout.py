"""Finding the table in a text file: its separator, its header, and where its data begins."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from critter.robot import limits
from critter.robot.errors import CritterError

_SEPARATORS = ("\t", ";", "|", ",", "")
"""Likeliest first, where several fit. The last is any run of spaces."""
_SAMPLE_LINES = 400
_RUN = 5
"""This many rows of numbers together are the data, and not details above it."""

_NUMBER = re.compile(
    r"[-+\u2212]?(\d{1,3}([,.'\s]\d{3})+|\d*)([.,]\d*)?(?<=[\d.])(e[-+]?\d+)?(\s*[%°]\w?|\s+[a-zµ/]{1,5})?|true|false",
    re.IGNORECASE,
)
MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|n/?a|null|none|[-?.\u2013\u2014]+|#[\w/]+[!?]?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-%]|°.?|(deg)?[CF]|units?|[mckµun]?(m|s|g|V|A|W|N|Pa|Hz|T|rad|deg|lux|lx|rpm|sec|count)s?(/\w+)?(\^?[23²³])?|"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    """One for each column. Empty where the file gives none."""
    first_line: int
    """How many lines stand above the data."""
    padded: bool
    """Rows end in spare separators."""
    commas: bool
    """Some numbers have commas in them."""


def find_layout(text: str) -> Layout:
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    if not text.strip():
        raise CritterError("It is empty.")
    fits = [fit for separator in _SEPARATORS if (fit := _try(lines, separator))]
    if not fits:
        raise CritterError("It has no rows of numbers, separated by commas, semicolons, tabs or spaces.")
    return max(fits, key=lambda fit: fit[0])[1]


def _is_number(cell: str) -> bool:
    return cell != "." and bool(_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)))


def _is_word(cell: str) -> bool:
    """Neither a number, nor a mark for a missing one, nor a spoilt one such as "about 2.5"."""
    return not (_is_number(cell) or MISSING.fullmatch(cell) or re.search(r"\b\d+[.,]\d+$", cell))


def _try(lines: list[str], separator: str) -> tuple[tuple[bool, float], Layout] | None:
    """Read the top of a file with one separator. The best has a header that fits, and most digits inside numbers."""
    rows = _split(lines, separator)
    numeric = [row for _, row in rows if any(map(_is_number, row))]
    if not numeric:
        return None
    late = numeric[len(numeric) // 2 :]
    width = Counter(map(len, late)).most_common(1)[0][0]
    if separator and width < 2:
        return None
    if width > limits.TABLE_COLUMNS + 1:
        raise CritterError(f"It has {width:,} columns, over the limit of {limits.TABLE_COLUMNS:,}.")
    late = [row for row in late if len(row) == width][:50]
    typical = [i for i in range(width) if sum(_is_number(row[i]) - _is_word(row[i]) for row in late) > 0]
    if not typical:
        return None
    typical = typical[:: 1 + len(typical) // 50]  # enough to tell a header from data

    def share(row: list[str], test: Callable[[str], bool]) -> float:
        return sum(i < len(row) and test(row[i]) for i in typical) / len(typical)

    is_data = [share(row, _is_number) > share(row, _is_word) and 2 * len(row) > width for _, row in rows]
    run = next((i for i in range(len(rows)) if all(is_data[i : i + _RUN])), len(rows))
    worded = [
        i
        for i, (_, row) in enumerate(rows[:run])
        if len(row) >= width - 1 and share(row, _is_word) >= 0.5 and share(row, _is_word) > share(row, _is_number)
    ]
    while worded and len(worded) < 1 + worded[-1] - worded[0]:  # only the last block of lines can be the header
        worded.pop(0)
    if worded:
        start = worded[-1] + 1
        start += start < len(rows) and all(map(_UNIT.fullmatch, rows[start][1]))
        # Among a title, group names, the header and units, the header has the most different words, and is not units.
        header = max(
            (rows[i][1] for i in reversed(worded)),
            key=lambda row: (not all(map(_UNIT.fullmatch, row)), len({cell for cell in row if cell})),
        )
    elif True in is_data:
        start, header = is_data.index(True), []
        if width > 2 and rows[start][1] in ([str(i) for i in range(width)], ["", *map(str, range(width - 1))]):
            start, header = start + 1, rows[start][1]  # pandas' names for columns that have none
    else:
        return None

    padded = bool(separator) and any(not row[-1] for _, row in rows[start:])
    fitting = len(header) == width or (padded and len(header) == width - 1)
    if len(header) == width - 1 and any(row[-1] for row in late):
        header = ["", *header]  # R and others give the row labels no name
    names = (header + [""] * width)[: max(width, len(header))]
    digits = sum(sum(map(str.isdigit, cell)) for row in late for cell in row if _is_number(cell)) / len(late)
    commas = any("," in cell and _is_number(cell) for _, row in rows[start:] for cell in row)
    first_line = rows[start - 1][0] if start else 0
    return (fitting, digits), Layout(separator, names, first_line, padded, commas)


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not empty, each with the number of its last line."""
    lines = [re.sub(r"^[#%] ", "", line) for line in lines]  # numpy and others write the header as a comment
    if not separator:
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator or " ", skipinitialspace=separator != "\t")
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error:
        return []
    return [(line, row) for line, row in rows if any(row)]
