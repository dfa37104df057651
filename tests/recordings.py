"""Teleop recordings whose content is known, made by feeding a real `Recorder`."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from critter.firmware_bridge.so101 import SPEC as SO101
from critter.robot import Camera, Context, Cue, Frame, Inbox, Observation
from critter.robot.node import Envelope
from critter.robot.pictures import encode
from critter.robot.storage.recorder import Recorder, RecorderSettings

RATES = {"front": 30, "wrist": 20}
BITS = 12


def goal(t):
    """What is applied from `t` on. The joints read the same a little later."""
    return (0.6 + 0.5 * np.sin(1.3 * t + np.arange(6))).astype(np.float32)


def picture(camera, number):
    """Its top half spells its number. The rest is a colour of that camera's."""
    image = np.empty((32, 8 * BITS, 3), np.uint8)
    image[:16] = np.repeat(number >> np.arange(BITS) & 1, 8)[:, None] * 255
    image[16:] = (200, 40, 20) if camera == "front" else (10, 90, 230)
    return image


def number_in(image):
    return int((np.asarray(image)[8, 4::8, 1] > 127) @ (1 << np.arange(BITS)))


def episode(start, end, task="Pick up the cube", outcome="success", how="stop"):
    return [Cue(start, "start", task), Cue(end, how, outcome=outcome)]


def record(folder, seconds, cues, *, rates=RATES, change=None, picture=picture, first=0, killed=False, **settings):
    """`change` takes each message, and gives those to record in its place."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    spec = replace(SO101, camera=Camera(8 * BITS, 32, 0.1), cameras=tuple(rates))
    recorder = Recorder(
        RecorderSettings(first_episode=first, **settings), Context("recorder", spec, 0.1, folder=folder)
    )
    mail, numbers, cues = defaultdict(list), dict.fromkeys(rates, 0), list(cues)
    for seq in range(round(seconds / spec.period) + 1):
        t = seq * spec.period
        values = np.append(goal(t - 0.1), np.full(6, 0.1, np.float32))
        sent = [Observation(seq, t, values, goal(t - spec.period), "teleop", seq - 1)]
        for camera, rate in rates.items():
            while (number := numbers[camera]) / rate <= t:
                sent.append(Frame(number / rate, camera, number, encode(picture(camera, number))))
                numbers[camera] += 1
        while cues and cues[0].t <= t:
            sent.append(cues.pop(0))
        for message in [changed for each in sent for changed in change(each)] if change else sent:
            mail[type(message)].append(Envelope(seq, "robot", seq, message))
        if seq % 5 == 0:
            recorder.step(t, Inbox({kind: mail.pop(kind, []) for kind in Recorder.inputs}))
    if killed:
        recorder._takes._disk.submit(int).result()  # wait for the list of episodes
        left = {path: path.read_bytes() for path in folder.iterdir()}
    recorder.close(t)
    if killed:
        for path, data in left.items():
            path.write_bytes(data)
    return folder
