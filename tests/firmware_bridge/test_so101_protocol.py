import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from rigs import fuzz, mutations

from critter.firmware_bridge.rigs import SavedRig, read_rig, write_rig
from critter.firmware_bridge.so101 import NAMES, STEP
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.joints import Joints, centred, read_calibration
from critter.firmware_bridge.so101.protocol import Packets, packet
from critter.robot import CritterError
from critter.sim.emulators.so101 import So101Emulator, So101Settings
from critter.sim.emulators.wire import Faults, spoil

EXCHANGES = [
    ("FFFF 01 02 01 FB", "FFFF 01 02 00 FC"),
    ("FFFF 01 04 02 03 02 F3", "FFFF 01 04 00 09 03 EE"),
    ("FFFF 01 05 03 2A E8 03 E1", "FFFF 01 02 00 FC"),
    ("FFFF 01 05 03 1F B4 09 1A", "FFFF 01 02 00 FC"),
    ("FFFF FE 0A 83 2A 02 01 00 08 02 E8 03 52", ""),
]
LEROBOT = {
    name: {"id": i, "drive_mode": 0, "homing_offset": -436, "range_min": 760, "range_max": 3330}
    for i, name in enumerate(NAMES, 1)
}


@pytest.fixture
def emulator():
    body = So101Emulator.Body(So101Emulator.Body.Settings(), 0)
    body.open()
    yield So101Emulator(body, So101Settings())
    body.close()


def test_the_bytes_of_feetechs_own_client(emulator):
    assert packet(1, 3, b"\x1f" + sts.OFFSET.pack(-436)) == bytes.fromhex(EXCHANGES[3][0])
    for request, reply in EXCHANGES:
        assert emulator.hear(bytes.fromhex(request)) == bytes.fromhex(reply)
    assert [emulator.servos[0][sts.OFFSET], emulator.servos[0][sts.GOAL], emulator.servos[1][sts.GOAL]] == [
        -436,
        2048,
        1000,
    ]


def test_a_signed_register_holds_every_value():
    for register in (sts.OFFSET, sts.LOAD, sts.GOAL):
        assert all(register.unpack(register.pack(v)) == v for v in range(1 - register.sign, register.sign))


@pytest.mark.parametrize("seed", range(5))
def test_replies_are_found_a_byte_at_a_time_even_with_their_start_in_the_data(seed):
    rng = np.random.default_rng(seed)
    sent = [(int(rng.integers(1, 7)), 0, bytes(rng.choice([255, 255, 6, 0], 4).tolist())) for _ in range(200)]
    data = b"".join([b"", b"\xff", b"text\n", b"\xff\xff\x01"][rng.integers(4)] + packet(*reply) for reply in sent)
    packets = Packets(Counter())
    assert [reply for byte in data for reply in packets.feed(bytes([byte]), (4,))] == sent


def test_with_one_byte_in_a_hundred_corrupt_false_replies_are_as_rare_as_the_checksum_allows():
    rng = np.random.default_rng(0)
    sent = {(int(rng.integers(1, 7)), 0, rng.bytes(24)) for _ in range(30_000)}
    data = spoil(b"".join(packet(*reply) for reply in sorted(sent)), Faults(corrupt=0.01), rng)
    found = set(Packets(counts := Counter()).feed(data, (24,)))
    assert len(found - sent) <= len(sent - found) / 256
    assert len(found) == pytest.approx(len(sent) * 0.99**30, rel=0.02)
    assert counts["corrupt"] > 0.8 * len(sent - found)


def test_malformed_input_does_neither_end_harm(emulator):
    seeds = [bytes.fromhex(request) for request, _ in EXCHANGES]
    packets = Packets(Counter())
    fuzz(packets.feed, seeds)
    fuzz(emulator.hear, seeds)
    for data in mutations([seed[2:-1] for seed in seeds] + [bytes.fromhex("FE 06 82 38 02 01 02")], 5000):
        if len(data) > 2:  # with a good checksum, so that it is obeyed
            emulator.hear(packet(data[0], data[2], data[3:]))
    emulator.tick()
    assert np.isfinite(emulator.motors()).all()
    assert packets.feed(bytes(260) + seeds[0]) == [(1, 1, b"")]


@pytest.mark.parametrize("lowest", [-1300, 0, 793, 2845, 2846, 2847, 3000, 4095, 5000])
def test_a_sweep_anywhere_on_the_circle_is_centred(lowest):
    joint = centred("elbow_flex", lowest, lowest + 2500)
    assert abs(joint.homing_offset) <= 2047
    ends = [(end - joint.homing_offset) % 4096 for end in (lowest, lowest + 2500)]
    assert ends == pytest.approx([joint.range_min, joint.range_max], abs=1)


def test_a_lerobot_file_gives_lerobots_angles_and_goals_stay_in_range():
    Path("Arm.JSON").write_text("\ufeff" + json.dumps(LEROBOT, indent=4))
    rig = read_calibration("Arm.JSON", leader=False)
    joints = Joints(rig.joints)
    angles = joints.angles([3000] * 5 + [760])
    assert np.degrees(angles[:5]) == pytest.approx([(3000 - 2045) * 360 / 4095] * 5, abs=0.03)
    assert angles[5] == pytest.approx(-0.1745, abs=STEP)
    assert set(joints.goals(np.full(6, 9.0)).values()) == {3330}
    assert not rig.confirmed
    write_rig(Path("copy.toml"), rig)
    assert read_rig("copy.toml") == rig


@pytest.mark.parametrize(
    ("change", "message"),
    [({"id": 9}, "id 3"), ({"range_max": 9999}, "4095"), ({"homing_offset": "x"}, "homing_offset")],
)
def test_a_bad_lerobot_file_is_named(change, message):
    Path("arm.json").write_text(json.dumps(LEROBOT | {"elbow_flex": LEROBOT["elbow_flex"] | change}))
    with pytest.raises(CritterError, match=f"arm.json is not a LeRobot calibration.*{message}"):
        read_calibration("arm.json", leader=False)


def test_damaged_calibrations_are_refused_cleanly():
    write_rig(Path("rig.toml"), SavedRig("so101", park=(0,) * 6, joints={"gripper": centred("gripper", 5, 900)}))
    for path, text in (
        (Path("rig.toml"), Path("rig.toml").read_bytes()),
        (Path("a.json"), json.dumps(LEROBOT).encode()),
    ):
        refused = 0
        for data in mutations([text], 1500):
            path.write_bytes(data)
            try:
                read_calibration(path, leader=False)
            except CritterError:
                refused += 1
        assert refused > 1000
