"""What the Critterbot's sensors read, with the habits that a real one's log shows.

Distance sensors hold each reading for 40 ms, saturate, fold back when very near, and now and then drop out. Light
flickers with the mains. Thermal sensors update a few times a second. The accelerometer shakes with the wheels.
"""

import math

import numpy as np

from critter.firmware_bridge.critterbot import IR_FARTHEST, IR_GAIN, IR_NEAREST, IR_NOISE, IR_SHIFT, SPEC
from critter.robot.kernels import kernel
from critter.sim.motors import AMBIENT, CURRENT, RIM_SPEED, TEMPERATURE
from critter.sim.rooms import Point
from critter.sim.world import World

# The kernels take the spec's facts as arguments. As globals, numba's cache would keep them after the spec changed.
_KINDS = ("range", "light", "thermal", "bump", "accel", "gyro", "wheel", "current", "temperature", "battery")
_IR, _LIGHT, _THERMAL, _BUMP, _ACCEL, _GYRO, _WHEEL, _CURRENT, _TEMPERATURE, _BATTERY = range(len(_KINDS))
_SPANS = np.array([(SPEC.of_kind(kind)[0], SPEC.of_kind(kind)[-1] + 1) for kind in _KINDS])
_MOUNTS = np.array([(c.bearing or 0.0, c.offset, c.scale) for c in SPEC.channels]).T.copy()
_IR_MODEL = np.array([IR_GAIN, IR_SHIFT, IR_NEAREST, IR_FARTHEST, IR_NOISE])
_IR_REACH = 1.5  # times the rated range, by which a reading has faded to nothing
_IR_HOLD, _THERMAL_HOLD = 4, 16  # ticks
_CAPACITY = 6 * 3600.0  # ampere-seconds
_VX, _VY, _CHARGE, _PHASE = range(4)
_NOISE_BLOCK = 256


class Sensors:
    def __init__(self, world: World, lamp: Point, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self.lamp = np.array(lamp, float)
        self._flaws = rng.uniform(-1, 1, len(SPEC.channels))
        self._values = np.zeros(len(SPEC.channels))
        self._memory = np.array([0, 0, 1.0, 0])
        self._starts, self._ends = np.zeros((2, len(SPEC.of_kind("range")) + 1, 3))
        self._noise = np.empty(0)
        self._tick = 0

    def read(self, motors: np.ndarray, contacts: list[float]) -> np.ndarray:
        """The next reading. The array is reused."""
        tick, state, values = self._tick, self._world.state, self._values
        self._tick += 1
        if tick % _NOISE_BLOCK == 0:
            self._noise = self._rng.standard_normal((_NOISE_BLOCK, 2, len(values)))
        rays = _aim(self._starts, self._ends, state, self.lamp, tick, _SPANS, _MOUNTS, _IR_REACH * IR_FARTHEST)
        hits = np.array(self._world.cast(self._starts[:rays], self._ends[:rays]))
        noise = self._noise[tick % _NOISE_BLOCK]
        _look(values, tick, state, hits, self.lamp, self._flaws, noise, _SPANS, _MOUNTS[0], _IR_MODEL)
        _feel(values, self._memory, state, motors, self._flaws, noise, _SPANS, _MOUNTS[2], SPEC.period)
        for bearing in contacts:
            first, end = _SPANS[_BUMP]
            values[first + np.cos(_MOUNTS[0, first:end] - bearing).argmax()] = 1
        return values


@kernel
def _is_due(channel: int, tick: int, hold: int) -> bool:
    """Slow sensors take turns."""
    return tick == 0 or (tick + channel) % hold == 0


@kernel
def _aim(
    starts: np.ndarray,
    ends: np.ndarray,
    state: np.ndarray,
    lamp: np.ndarray,
    tick: int,
    spans: np.ndarray,
    mounts: np.ndarray,
    length: float,
) -> int:
    """Fill in a ray to the lamp, then one for each distance sensor that is due. Returns how many there are."""
    for axis in range(2):
        starts[0, axis], ends[0, axis] = state[axis], lamp[axis]
    rays = 1
    for i in range(spans[_IR, 0], spans[_IR, 1]):
        if _is_due(i, tick, _IR_HOLD):
            for axis, part in enumerate((math.cos(state[2] + mounts[0, i]), math.sin(state[2] + mounts[0, i]))):
                starts[rays, axis] = state[axis] + mounts[1, i] * part
                ends[rays, axis] = starts[rays, axis] + length * part
            rays += 1
    return rays


@kernel
def _look(
    values: np.ndarray,
    tick: int,
    state: np.ndarray,
    hits: np.ndarray,
    lamp: np.ndarray,
    flaws: np.ndarray,
    noise: np.ndarray,
    spans: np.ndarray,
    bearings: np.ndarray,
    ir_model: np.ndarray,
) -> None:
    """The senses of the room. `flaws` are each sensor's error, from -1 to 1; `noise` is two rows of normal draws."""
    white, rare = noise[0], noise[1]
    gain, shift, nearest, farthest, spread = ir_model
    ray = 1
    for i in range(spans[_IR, 0], spans[_IR, 1]):
        if _is_due(i, tick, _IR_HOLD):
            metres = hits[ray] * _IR_REACH * farthest
            fade = min(1.0, (_IR_REACH - metres / farthest) / (_IR_REACH - 1))
            count = 255 - 3250 * (nearest - metres) if metres < nearest else max(3.0, fade * gain / (metres + shift))
            count *= (1 + 0.02 * flaws[i]) * (0.7 if rare[i] > 2.6 else 1.0)
            values[i] = min(max(round(count + spread * white[i]), 0), 255)
            ray += 1

    to_lamp = math.atan2(lamp[1] - state[1], lamp[0] - state[0]) - state[2]
    glow = (1.0 if hits[0] >= 1 else 0.15) / (1 + (lamp[0] - state[0]) ** 2 + (lamp[1] - state[1]) ** 2)
    for i in range(spans[_LIGHT, 0], spans[_LIGHT, 1]):
        lit = 100 + 850 * glow * (0.15 + 0.85 * max(0.0, math.cos(to_lamp - bearings[i])))
        values[i] = min(round(lit * (1 + 0.04 * flaws[i] + 0.015 * math.sin(1.3 * tick)) + 1.5 * white[i]), 1023)
    for i in range(spans[_THERMAL, 0], spans[_THERMAL, 1]):
        if _is_due(i, tick, _THERMAL_HOLD):
            seen = AMBIENT + 0.6 * flaws[i] + 5 * glow * max(0.0, math.cos(to_lamp - bearings[i])) ** 2
            felt = seen if tick == 0 else values[i] + 0.4 * (seen - values[i])
            values[i] = round((felt + 0.03 * white[i]) * 50) / 50
    values[spans[_BUMP, 0] : spans[_BUMP, 1]] = 0


@kernel
def _feel(
    values: np.ndarray,
    memory: np.ndarray,
    state: np.ndarray,
    motors: np.ndarray,
    flaws: np.ndarray,
    noise: np.ndarray,
    spans: np.ndarray,
    scales: np.ndarray,
    dt: float,
) -> None:
    """The senses of the body itself."""
    white, rare = noise[0], noise[1]
    rolling = load = 0.0
    for k in range(motors.shape[1]):
        speed, current = motors[RIM_SPEED, k], motors[CURRENT, k]
        wheel, amps, heat = spans[_WHEEL, 0] + k, spans[_CURRENT, 0] + k, spans[_TEMPERATURE, 0] + k
        values[wheel] = round(speed / scales[wheel] * (1 + 0.04 * white[wheel]) * 4) / 4
        values[amps] = round(current * (1 + 0.05 * white[amps]) * 50) / 50
        values[heat] = round((motors[TEMPERATURE, k] + flaws[heat] + 0.1 * white[heat]) * 2) / 2
        rolling, load = rolling + abs(speed) / motors.shape[1], load + current

    ax, ay = (state[3] - memory[_VX]) / dt, (state[4] - memory[_VY]) / dt
    memory[_VX], memory[_VY] = state[3], state[4]
    memory[_PHASE] += 350 * rolling * dt  # the rollers strike the floor in turn
    cos, sin = math.cos(state[2]), math.sin(state[2])
    for k, steady in enumerate((cos * ax + sin * ay, cos * ay - sin * ax, 9.81)):
        i = spans[_ACCEL, 0] + k
        shake = rolling * (7 * math.sin(memory[_PHASE] + 2 * k) + 4 * white[i])
        values[i] = round((steady + shake + 0.15 * flaws[i] + 0.04 * rare[i]) * 100) / 100
    gyro, battery = spans[_GYRO, 0], spans[_BATTERY, 0]
    values[gyro] = round((state[5] * (1 + 0.01 * flaws[gyro]) + 0.01 * flaws[gyro] + 0.03 * white[gyro]) * 100) / 100
    memory[_CHARGE] = max(0.0, memory[_CHARGE] - (0.25 + load) * dt / _CAPACITY)
    values[battery] = round((13.2 + 3.5 * memory[_CHARGE] - 0.08 * load + 0.03 * white[battery]) * 10) / 10
