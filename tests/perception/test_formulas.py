import math
import random

import numpy as np
import pytest

from critter.perception.formulas import Formulas
from critter.robot import Channel, Spec
from critter.robot.errors import CritterError

SPEC = Spec(
    "thing",
    (
        Channel("a", "", -9, 9, "pair"),
        Channel("b", "", -9, 9, "pair"),
        Channel("count", "m", 0, 10, wraps=True),
    ),
    (Channel("go", "", -1, 1),),
)


def value(text, values=(1, 2, 3), earlier=None):
    return Formulas([text], SPEC)(np.array(values, float), np.array([0.5]), earlier and np.array(earlier), 0.1)[0]


def arbitrary(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "2", "0.5"])
    x, y, z = (arbitrary(rng, rng.randrange(depth)) for _ in range(3))
    forms = [f"({x} {op} {y})" for op in ("+", "-", "*", "<", "<=", ">", ">=", "==", "!=")]
    forms += [f"{x} / (1 + abs({y}))", f"-{x}", f"(not {x})", f"({x} < {y} <= {z})", f"cos({x})", f"({x}) ** 2"]
    return rng.choice([*forms, f"min({x}, {y})", f"max({x}, {y}, {z})", f"({x} > 0 and {y} > 0 or {z} > 0)"])


def test_formulas_agree_with_python():
    rng = random.Random(0)
    texts = [arbitrary(rng, 4) for _ in range(500)]
    rows = np.random.default_rng(0).integers(-3, 4, (6, 3)) / 2
    expected = [[eval(text, {"a": a, "b": b, "cos": math.cos}) for text in texts] for a, b, _ in rows.tolist()]
    assert Formulas(texts, SPEC)(rows, np.zeros((6, 1))) == pytest.approx(np.array(expected, float))


def test_kinds_actions_and_changes():
    assert [value(text) for text in ("pair", "mean(pair)", "sum(pair, count)", "action.go")] == [2, 1.5, 6, 0.5]
    assert value("rate(a + b)", earlier=(0, 1, 0)) == pytest.approx(20)
    assert value("change(count)", (0, 0, 0.5), earlier=(0, 0, 9.5)) == pytest.approx(1), "it wraps"


@pytest.mark.parametrize("text", ["a > 0", "not a", "max(pair)", "b / 0", "log(-b)", "change(b)", "exp(1000 * b)"])
def test_what_is_missing_or_not_finite_is_nan(text):
    assert math.isnan(value(text, (math.nan, 2, 3)))


def test_a_bad_formula_is_named_and_never_run():
    causes = {
        "conut": "Did you mean 'count'",
        "a +": "Cannot read",
        "": "Cannot read",
        "open('made', 'w')": "no function 'open'",
        "__import__('os').getcwd()": "not something that a formula can have",
        "abs(a, b)": "one argument",
        "rate(change(a))": "inside one another",
        "a + " * 300 + "a": "limit of 1000",
    }
    for text, cause in causes.items():
        with pytest.raises(CritterError, match=cause):
            value(text)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_scrambled_text_is_a_formula_or_a_clear_error():
    rng, accepted = random.Random(1), 0
    words = ["a", "pair", "action.go", "1e999", "1j", "'x'", "max", "rate", "not ", *"(),.-*<[]:= \0\n"]
    for _ in range(3000):
        try:
            result = value("".join(rng.choices(words, k=rng.randint(1, 6))))
        except CritterError:
            continue
        accepted += 1
        assert not math.isinf(result)
    assert accepted > 50
