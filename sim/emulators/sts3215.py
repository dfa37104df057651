"""One STS3215 servo's registers."""

from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.protocol import Register

_SIZE, _READ_ONLY = 256, {*range(5), *range(56, 71)}
_DEFAULTS = {0: 3, 1: 10, 7: 250, 8: 1, 13: 70, 14: 80, 15: 40, 18: 12, 19: 44, 20: 47, 21: 32, 22: 32, 24: 16, 26: 1}
_DEFAULTS |= {27: 1, 30: 1, 34: 20, 35: 200, 36: 80, 37: 10, 38: 200, 39: 200}
_MAX_TORQUE = Register(16, 2)
_RECENTRE = 128
_OVERLOAD, _OVERHEAT = 0x20, 0x04


class Servo:
    """`shaft` is its encoder's count, before the offset. It has no watchdog, and a goal switches its torque on."""

    def __init__(self, number: int, baud: int) -> None:
        self.shaft = 0
        self.celsius = 32.0
        self.connected = True
        self.goals_written = 0
        self.staged = b""
        self._strained = 0.0
        self.memory = bytearray(_DEFAULTS.get(address, 0) for address in range(_SIZE))
        self[sts.MODEL_NUMBER], self[sts.ID], self[sts.BAUD] = sts.MODEL, number, sts.BAUDS.index(baud)
        self[sts.HIGHEST], self[_MAX_TORQUE] = 4095, 1000
        self.save()
        self.power_up()

    def __getitem__(self, register: Register) -> int:
        return register.unpack(self.memory[register.address : register.address + register.size])

    def __setitem__(self, register: Register, value: int) -> None:
        self.memory[register.address : register.address + register.size] = register.pack(value)

    @property
    def position(self) -> int:
        return (self.shaft - self[sts.OFFSET]) % 4096

    @property
    def pull(self) -> int | None:
        """Counts from where it is to its goal, never by way of 0. None without torque."""
        if not self[sts.TORQUE] or self[sts.STATUS] & (_OVERLOAD | _OVERHEAT):
            return None
        return min(max(self[sts.GOAL], self[sts.LOWEST]), self[sts.HIGHEST]) - self.position

    def save(self) -> None:
        self._eeprom = self.memory[: sts.TORQUE.address]

    def power_up(self) -> None:
        """What was written while it was locked is lost."""
        self.memory = self._eeprom + bytes(_SIZE - len(self._eeprom))
        self[sts.LOCK], self[sts.TORQUE_LIMIT] = 1, self[_MAX_TORQUE]

    def read(self, address: int, size: int) -> bytes:
        self[sts.POSITION] = self.position
        return bytes(self.memory[address : address + size]).ljust(size, b"\0")

    def write(self, address: int, data: bytes) -> None:
        for at, byte in enumerate(data[: _SIZE - address], address):
            if at == sts.TORQUE.address and byte == _RECENTRE:
                self[sts.OFFSET] = max(-2047, self.shaft % 4096 - 2048)
            elif at not in _READ_ONLY:
                self.memory[at] = byte
                if at < len(self._eeprom) and not self[sts.LOCK]:
                    self._eeprom[at] = byte
        if address <= sts.GOAL.address < address + len(data):
            self[sts.TORQUE] = 1
            self.goals_written += 1

    def feel(self, shaft: int, duty: float, volts: float, seconds: float) -> None:
        """An overload lasts until the power is cycled."""
        duty = 0.0 if self.pull is None else duty
        load = max(-1000, min(1000, round(duty * min(1000, self[sts.TORQUE_LIMIT]))))
        speed = round(((shaft - self.shaft + 2048) % 4096 - 2048) / seconds)
        self._strained = self._strained + seconds if abs(load) > 800 else 0.0
        status = self[sts.STATUS] & _OVERLOAD | _OVERLOAD * (self._strained > 2) | _OVERHEAT * (self.celsius > 70)
        self.shaft, self[sts.STATUS] = shaft, status | (not 4 <= volts <= 14)
        self[sts.SPEED], self[sts.MOVING] = max(-32767, min(32767, speed)), speed != 0
        self[sts.LOAD], self[sts.CURRENT] = load, abs(load) * 3 // 10
        self[sts.VOLTAGE], self[sts.TEMPERATURE] = (round(max(0, min(255, x))) for x in (10 * volts, self.celsius))
