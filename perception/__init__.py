"""What the robot knows: features, TD predictions, and the walls around it."""

from critter.perception.knowledge.horde import Horde
from critter.perception.knowledge.question import Question
from critter.perception.td.bank import TDBank
from critter.perception.td.forecaster import Forecaster
from critter.perception.tiles import TileCoder, Tiling

__all__ = ["Forecaster", "Horde", "Question", "TDBank", "TileCoder", "Tiling"]
