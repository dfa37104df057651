"""A robot of your own: a cart on a rail. In this folder, run

critter run nexting --robot own_robot:Cart --lockstep
"""

import numpy as np

from critter.robot import Channel, Robot, Spec


class Cart(Robot):
    spec = Spec(
        name="cart",
        period=0.02,
        channels=(Channel("position", "m", -1, 1), Channel("speed", "m/s", -1, 1)),
        actions=(Channel("push", "N", -2, 2),),
    )

    def open(self) -> None:
        self.position = self.speed = self.force = 0.0
        self.noise = np.random.default_rng(self.seed)

    def write(self, action: np.ndarray) -> None:
        self.force = float(action[0])

    def read(self) -> list[float]:
        """A simulator advances by one period here. A driver would read its device."""
        self.speed += (self.force - 2 * self.speed - 2 * self.position) * self.spec.period
        self.position += self.speed * self.spec.period
        return [self.position + self.noise.normal(0, 0.005), self.speed]
