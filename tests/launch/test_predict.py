import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from parts import critter

from critter.launch.experiments.predict import predict
from critter.perception.returns import normalised_errors

GAMMAS = [0, 0.8, 0.95, 0.9875]


@pytest.fixture
def clean():
    t, noise = np.arange(3000), np.random.default_rng(0).normal(0, 0.02, (3, 3000))
    waves = {"sonar": np.sin(t / 11), "thermal": 14_700 + np.cos(t / 11), "lamp": (t // 35) % 2}
    return pd.DataFrame({name: wave + extra for (name, wave), extra in zip(waves.items(), noise, strict=True)})


def values_of(frame, name):
    frame.to_csv(f"{name}.csv", index=False)
    predict(Path(f"{name}.csv"), Path(name))
    with np.load(f"{name}/predictions.npz") as file:
        return dict(zip(file["names"], np.moveaxis(file["values"], -1, 0), strict=True))


def test_it_learns_shows_progress_and_writes_what_it_promises(clean):
    clean.to_csv("log.csv", index=False)
    done = critter("predict", "log.csv", "--out", "out")
    assert "1,500 of 3,000 rows" in done.stdout
    with np.load("out/predictions.npz") as file:
        assert file["names"].tolist() == list(clean)
        assert file["gammas"].tolist() == GAMMAS
        assert file["values"].shape == (3000, 4, 3)
        assert normalised_errors(clean.to_numpy(), file["values"], GAMMAS)[:3].max() < 0.2
    assert "<img" in Path("out/report.html").read_text()


def test_no_prediction_uses_a_later_row(clean):
    changed = clean.copy()
    changed[1500:] = clean[1500:].sample(frac=1, random_state=0).to_numpy()
    first, second = values_of(clean, "first"), values_of(changed, "second")
    for name in clean:
        np.testing.assert_array_equal(first[name][:1500], second[name][:1500])


def test_time_text_constant_and_empty_columns_change_nothing(clean):
    cluttered = clean.assign(note="left", fixed=5.0, blank=np.nan, time=np.arange(3000) / 9)
    first, second = values_of(clean, "first"), values_of(cluttered, "second")
    assert (second.pop("fixed") == 5).all()
    np.testing.assert_equal(first, second)


def test_missing_readings_and_gaps_do_not_poison_it(clean):
    holed = clean.mask(np.random.default_rng(1).random(clean.shape) < 0.03)
    holed.loc[:40, "sonar"] = holed.loc[600:700, "thermal"] = np.nan
    holed["t"] = np.arange(3000) + 500 * (np.arange(3000) > 900)
    values = np.stack(list(values_of(holed, "out").values()), -1)
    assert np.isfinite(values).all()
    assert normalised_errors(clean.to_numpy(), values, GAMMAS)[2].max() < 0.2


def test_it_takes_a_recording_and_leaves_true_state_out(recorded):
    summary = predict(recorded, Path("out"), gammas=[0.9])
    assert summary["rows"] == 2001
    assert "ir_0" in summary["names"]
    assert not any("truth" in name for name in summary["names"])


def test_column_names_stay_text_and_short_logs_work():
    Path("<b>.csv").write_text("<script>alert(1)</script>,$\\frac$\n1,2\n2,5\n4,3\n")
    predict(Path("<b>.csv"), Path("out"))
    page = Path("out/report.html").read_text()
    figure = base64.b64decode(re.search(r"base64,([^\"]+)", page)[1]).decode()
    assert "&lt;script&gt;" in page and "&lt;script&gt;" in figure
    assert "<script" not in page + figure and "<b>.csv" not in page


def test_columns_that_differ_only_in_letter_case_are_told_apart(clean):
    clean[:50].set_axis(["v", "V", "Lamp"], axis=1).to_csv("log.csv", index=False)
    assert predict(Path("log.csv"), Path("out"), columns=["v", "LAMP"])["names"] == ["v", "Lamp"]
