import math

import pytest
from parts import SPEC

from critter.robot import EVERY, NEWEST, Context, CritterError, Metrics, Node, Stop
from critter.robot.node import Envelope
from critter.robot.runtime.slot import Slot
from critter.robot.runtime.stage import Stage


def reader(policy):
    class Reader(Node):
        inputs = {Stop: policy}

        def step(self, now, inbox):
            self.got = [stop.reason for stop in inbox[Stop]]

    return Slot(Reader(None, Context("reader", SPEC, 0.1)))


def post(slot, ticks, sender="a"):
    for tick in ticks:
        slot.put(Envelope(tick, sender, tick, Stop(f"{sender}{tick}")))


@pytest.mark.parametrize(("policy", "expected"), [(EVERY, ["a8", "b8", "a9", "b9"]), (NEWEST, ["a9", "b9"])])
def test_mail_arrives_in_the_next_tick_in_a_fixed_order_and_once(policy, expected):
    slot = reader(policy)
    post(slot, [8, 9, 10], "b")
    post(slot, [8, 9, 10], "a")
    slot.step(10, 0.1, horizon=10)
    assert slot.node.got == expected
    slot.step(20, 0.2, horizon=20)
    assert slot.node.got == ["a10", "b10"]
    slot.step(30, 0.3, horizon=30)
    assert slot.node.got == []


def test_a_node_that_falls_behind_skips_ahead_in_one_counted_gap():
    slot = reader(EVERY)
    post(slot, range(10))
    slot.step(10, 0.1, math.inf)
    post(slot, range(10, 500))  # a full queue keeps the oldest
    slot.step(3000, 30, math.inf)
    assert slot.node.got == []
    post(slot, range(3000, 3010))
    slot.step(3010, 30.1, math.inf)
    assert len(slot.node.got) == 10
    assert (slot.lost, slot.gaps) == (2990, 1)


def test_missed_steps_are_counted_and_not_made_up():
    slot = reader(EVERY)
    stage = Stage([slot])
    for tick, now in ((0, 0.001), (10, 0.107), (55, 0.55), (56, 0.56), (60, 0.6)):
        stage.step(tick, now)
    assert (slot.steps, slot.late) == (4, 5)


def test_a_node_sends_only_what_it_declares():
    class Chatty(Node):
        def step(self, now, inbox):
            return Metrics(now, {})

    with pytest.raises(CritterError, match="not in its `outputs`"):
        Slot(Chatty(None, Context("chatty", SPEC, 0.1))).step(0, 0, 0)
