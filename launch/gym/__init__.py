"""Our robots as Gymnasium environments. Importing this registers their ids."""

from critter.robot.errors import CritterError

try:
    import gymnasium
except ImportError:
    raise CritterError('Environments need Gymnasium. In the checkout, run: pip install ".[sim]"') from None

from critter.launch.gym.env import ENTRY_POINT, RobotEnv

__all__ = ["RobotEnv"]

_IDS: dict[str, dict[str, object]] = {
    "Robot": {},
    **{robot.capitalize(): {"robot": robot} for robot in ("caterpillar", "crawler", "create2", "critterbot", "so101")},
    "Crawl": {"launch": "crawl"},
    "WallFollow": {"launch": "wall-follow"},
}
for _name, _arguments in _IDS.items():
    gymnasium.register(f"critter/{_name}-v0", ENTRY_POINT, kwargs=_arguments)
