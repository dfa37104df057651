"""What the robot knows: features, TD predictions, and the walls around it."""

from critter.perception.td.bank import TDBank
from critter.perception.tiles import TileCoder, Tiling

__all__ = ["TDBank", "TileCoder", "Tiling"]
