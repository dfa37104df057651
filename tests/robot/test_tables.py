from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from critter.robot import CritterError
from critter.robot.storage.tables import read_table

VALUES = np.column_stack([np.round(20 + np.sin(np.arange(30)), 2), 1000 + 37 * (np.arange(30) % 7)])
HEADER = ["time", "temp", "count", "state"]


def table(separator=",", header=HEADER, time=lambda i: f"{i / 10}", number=str):
    rows = [[time(i), number(a), number(int(b)), "ok"] for i, (a, b) in enumerate(VALUES.tolist())]
    return "".join(separator.join(row) + "\n" for row in [header] * bool(header) + rows)


def read(text, encoding="utf-8", **options):
    Path("log.csv").write_bytes(text.encode(encoding))
    return read_table(Path("log.csv"), **options)


def dated(pattern):
    return table(time=lambda i: (datetime(2024, 1, 2, 23, 59, 50) + timedelta(seconds=i)).strftime(pattern))


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def with_line(text, index, line):
    lines = text.splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]])


SPELLINGS = {
    "plain": table(),
    "tabs": table("\t"),
    "spaces": table("   "),
    "semicolons": table(";"),
    "space after commas": table(", "),
    "windows": "\ufeff" + table().replace("\n", "\r\n"),
    "old mac": table().replace("\n", "\r"),
    "decimal comma": table(";", number=lambda value: str(value).replace(".", ","), time=lambda i: f"{i},5"),
    "decimal comma and spaces": table(" ", number=lambda value: str(value).replace(".", ","), time=str),
    "thousands points": table(";", number=european, time=str),
    "thousands commas": table(number=lambda value: f'"{value:,}"'),
    "thousands spaces": table(";", number=lambda value: european(value).replace(".", "\u00a0"), time=str),
    "units in cells": table(number=lambda value: f"{value} cm"),
    "separator line": "sep=;\n" + table(";"),
    "title": "Bench test 3,,,\n,,,\n" + table(),
    "details": "Logger,Model X\nRate,10\nChannels,2\n\n" + table(),
    "group names": ",Sensors,Sensors,\n" + table(),
    "units row": with_line(table(), 1, "s,°C,-,"),
    "numpy header": "# " + table(" "),
    "empty rows": with_line(table(), 9, "\n,,,\n  ") + "\n,,,\n\n",
    "comment": with_line(table(), 20, "# paused, moved the lamp, went on, for a while, again"),
    "repeated header": with_line(table(), 20, ",".join(HEADER)),
    "totals": table() + "Total,600.1,33000,\n",
    "trailing separators": table().replace("\n", ",\n"),
    "iso dates": dated("%Y-%m-%dT%H:%M:%S"),
    "day first": dated("%d/%m/%Y %H:%M:%S"),
    "month first": dated("%m/%d/%Y %I:%M:%S %p"),
    "row numbers": table(header=["", *HEADER[1:]], time=str),
    "unnamed row numbers": table(header=HEADER[1:], time=str),
    "no time": table(header=["place", *HEADER[1:]], time=lambda _: "hall"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_result(text):
    got = read(text)
    assert got.names == ["temp", "count"]
    np.testing.assert_allclose(got.values, VALUES, rtol=1e-15)
    assert not got.gaps.any()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_spreadsheets_encodings(encoding):
    got = read(table("\t", ["TIME", "temp (°C)", "count", "state"]), encoding)
    assert got.names == ["temp (°C)", "count"]
    np.testing.assert_allclose(got.values, VALUES)


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_read_back(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 10.0 ** rng.integers(-3, 6), (rng.integers(8, 60), rng.integers(1, 9)))
    values[1:][rng.random(values[1:].shape) < 0.05] = np.nan
    separator, header = str(rng.choice([",", ";", "\t", " "])), rng.random() < 0.7
    names = [f"s{i}" for i in range(values.shape[1])]
    np.savetxt("log.txt", values, delimiter=separator, header=separator.join(names) * header, comments="")
    got = read_table(Path("log.txt"))
    np.testing.assert_allclose(got.values, values, rtol=1e-14)
    assert got.names == names or not header


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "inf", "about 20.5", "3.4e38"])
@pytest.mark.parametrize("row", [0, 7])
def test_a_spoilt_cell_is_missing_and_costs_nothing_else(cell, row):
    expected = VALUES.copy()
    expected[row, 0] = np.nan
    got = read(table().replace(f"\n{row / 10},{VALUES[row, 0]},", f"\n{row / 10},{cell},"))
    np.testing.assert_allclose(got.values, expected)


def test_a_jump_in_time_is_a_gap():
    assert np.flatnonzero(read(table(time=lambda i: str(i + 100 * (i >= 12)))).gaps).tolist() == [12]


def test_a_sensor_with_a_clocks_name_is_still_a_sensor():
    assert read(table(header=["t", "T", "CycleTime", "state"])).names == ["T", "CycleTime"]


def test_a_countdown_is_a_sensor_too():
    assert read("a,time_left\n" + "".join(f"{i % 3},{20 - i}\n" for i in range(20))).names == ["a", "time_left"]


def test_a_critterbot_log_opens_with_placeholders():
    got = read(
        "LocalTime Bat0 a[0]\n1000 -1.0 -1.0\n" + "".join(f"{1010 + 10 * i} 167.0 {i % 3}.0\n" for i in range(9))
    )
    assert got.names == ["Bat0", "a[0]"]
    assert np.isnan(got.values).any(1).tolist() == [True] + [False] * 9


def test_an_ambiguous_comma_is_asked_about():
    text = "a\tb\n" + "1,234\t2,500\n1,235\t2,750\n" * 4
    with pytest.raises(CritterError, match=r"'a'.*1,234.*--decimal"):
        read(text)
    assert read(text, decimal=",").values[0].tolist() == [1.234, 2.5]
    assert read(text, decimal=".").values[0].tolist() == [1234, 2500]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of numbers"),
        ("a,b\nx,y\nz,w\n", "no rows of numbers"),
        ("a,b\n1,2\n", "at least two rows"),
        (with_line(table(), 20, "1,2,3,4,5,6,7"), "Line 21 has more than 4 cells"),
        (with_line(table(" "), 20, "1.95 1000 ok"), "Row 20 .* which is missing"),
        (table(time=lambda i: str(-i)), "runs backwards"),
        (("1," * 3000 + "1\n") * 5, "over the limit"),
    ],
)
def test_what_cannot_be_read_says_why(text, message):
    with pytest.raises(CritterError, match=message):
        read(text)


def test_junk_never_crashes_the_reader():
    rng, alphabet, read_some = np.random.default_rng(0), list('0123456789,,;. \t\n\n"#-eat\0'), 0
    for _ in range(300):
        text = list(table())
        for place in rng.integers(len(text), size=rng.integers(1, 40)):
            text[place] = rng.choice(alphabet)
        try:
            got = read("".join(text)[: rng.integers(1, 900)])
        except CritterError:
            continue
        assert got.values.shape == (len(got.gaps), len(got.names))
        read_some += 1
    assert read_some > 50
