"""A cart on a rail, whose answers are known exactly."""

import numpy as np
import pytest

from critter.perception import Horde, Question
from critter.perception.knowledge.group import Learning
from critter.robot import Channel, Observation, Spec
from critter.robot.errors import CritterError

SPEC = Spec(
    "cart",
    (Channel("x", "m", 0, 1), Channel("end", "on", 0, 1, "bump"), Channel("hiss", "V", -5, 5)),
    (Channel("speed", "m/s", -1, 1),),
    period=0.1,
)
TO_THE_END = Question(until="end", policy={"speed": 0.5})


def observation(seq, x, speed, hiss=0.0, source="teleop"):
    values = np.array([x, x >= 1, hiss], np.float32)
    return Observation(seq, seq / 10, values, np.array([speed], np.float32), source, seq - 1, np.nan)


def driven(steps, speeds=(0.5, -0.5, 0.2, 0), seed=0):
    """By a person, whose probabilities nobody knows."""
    rng, x, speed = np.random.default_rng(seed), 0.5, 0
    for seq in range(steps):
        speed = rng.choice(speeds) if rng.random() < 0.15 else speed
        x = min(max(x + speed / 10, 0), 1)
        yield observation(seq, x, speed, rng.standard_normal())


def following(horde, speed=0.5):
    """Frozen, from the start of the rail: each place, and the answers there."""
    places = np.arange(0, 0.95, speed / 10)
    answers = horde.feed([observation(10**6 + k, x, speed) for k, x in enumerate(places)], learn=False)
    return places, np.array([each.values for each in answers]).T


@pytest.mark.parametrize("method", ["tdrc", "gtd"])
def test_the_time_to_the_end_is_learnt_from_a_person_who_seldom_drives_there(method):
    horde = Horde(SPEC, {"time": TO_THE_END}, learning=Learning(method=method))
    horde.feed(driven(4000))
    places, (times,) = following(horde)
    assert np.mean((times - 2 * (1 - places)) ** 2) < 0.1 * np.var(2 * places)
    assert 0.1 < horde.record()["time"]["followed"] < 0.4


def test_near_actions_teach_a_policy_that_is_never_followed_exactly():
    horde = Horde(SPEC, {"time": Question(until="end", seconds=5, policy={"speed": 0.5})})
    horde.feed(driven(4000, (0.35, 0.42, 0.6, 0.65, -0.8, -0.8)))
    places, (times,) = following(horde)
    assert np.corrcoef(times, 1 - places)[0, 1] > 0.9
    assert times[2] == pytest.approx(1.5, rel=0.3)


def test_hyperbolic_weights_and_totals_are_exact_on_a_clock():
    """`x` is 1 for the first two seconds of every ten."""
    ask = {
        "hyperbolic": Question("x", 1, "hiss > 0", answer="total", hyperbolic=True),
        "plain": Question("x", until="hiss > 0"),
    }
    horde = Horde(SPEC, ask, learning=Learning(step_size=0.3))
    answers = horde.feed(observation(k, 1 <= k % 100 <= 20, 0, k % 100 == 0) for k in range(3001))
    assert answers[-1].values == pytest.approx([sum(0.1 / (1 + k / 10) for k in range(20)), 2], rel=0.08)


@pytest.mark.parametrize(("kind", "edge"), [("quantile", 1.282), ("expectile", 0.862)])
def test_a_band_about_noise_has_the_normal_distributions_edges(kind, edge):
    horde = Horde(SPEC, {"hiss": Question("1000 + 50 * hiss", 0.1, band=0.8, band_kind=kind)})
    late = horde.feed(driven(3000))[1500:]
    edges = [(np.mean([getattr(each, name) for each in late]) - 1000) / 50 for name in ("lows", "values", "highs")]
    assert edges == pytest.approx([-edge, 0, edge], abs=0.2)
    assert kind == "expectile" or 0.74 < horde.record()["hiss"]["coverage"] < 0.86


def test_an_answer_is_a_feature_and_a_checkpoint_gives_the_same_answers():
    def make(feature=False):
        return Horde(SPEC, {"time": Question(until="end", seconds=2, feature=feature), "x": Question("x", 1, band=0.5)})

    horde, again, feeding = make(), make(), make(True)
    for each in (horde, feeding):
        each.feed(driven(500))
    again.load(saved := horde.save())
    assert feeding.save()["1.weights"].any(1).sum() > saved["1.weights"].any(1).sum()
    assert following(again)[1] == pytest.approx(following(horde)[1], abs=1e-6)
    assert all(np.array_equal(array, horde.save()[name]) for name, array in saved.items() if "weights" in name)
    assert horde.fingerprint() == again.fingerprint() != feeding.fingerprint()


def test_a_prediction_that_diverges_starts_again_alone():
    def make():
        return Horde(SPEC, {"x": Question("x", 1), "hiss": Question("hiss", 1)})

    stream, sound, hurt = list(driven(600)), make(), make()
    for horde, poison in ((sound, 0), (hurt, 1e30)):
        horde.feed(stream[:300])
        saved = horde.save()
        saved["1.weights"][:, 1] += poison
        horde.load(saved)
    expected, got = (np.array([each.values for each in horde.feed(stream[300:])]) for horde in (sound, hurt))
    assert hurt.restarts.tolist() == [0, 1]
    assert np.array_equal(hurt.save()["1.weights"][:, 0], sound.save()["1.weights"][:, 0])
    assert got[:, 0] == pytest.approx(expected[:, 0], abs=0.02)
    assert np.abs(got[:, 1]).max() < 4


def test_missing_readings_and_gaps_leave_answers_finite():
    horde, stream = Horde(SPEC, {"x": Question("x", 1, band=0.8), "time": TO_THE_END}), list(driven(400))
    for lost in (*stream[:5], *stream[200:230]):
        lost.values[:] = np.nan
    answers = np.array([each.values for each in horde.feed(stream[:100] + stream[150:])])
    assert np.isnan(answers[:5, 0]).all()
    assert np.isfinite(answers[5:]).all()
    assert not horde.restarts.any()


def test_bad_questions_name_the_cause():
    for fields, cause in (({}, "`until`, or both"), ({"seconds": -1}, "over 0"), ({"seconds": 1, "band": 80}, "share")):
        with pytest.raises(ValueError, match=cause):
            Question("x", **fields)
    with pytest.raises(CritterError, match="Did you mean 'speed'"):
        Horde(SPEC, {"time": Question(until="end", policy={"sped": 1})})
    with pytest.raises(CritterError, match="at most 20,000"):
        Horde(SPEC, dict.fromkeys(map(str, range(20_001)), TO_THE_END))
