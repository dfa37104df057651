"""What all other packages share: specs, messages, nodes, their hosts, the safety gate and storage."""

from critter.robot.datasets import open_run
from critter.robot.errors import CritterError
from critter.robot.messages import (
    Command,
    Cue,
    End,
    Episode,
    Frame,
    Goal,
    Health,
    Look,
    Metrics,
    Observation,
    Picture,
    Predictions,
    Push,
    Status,
    Stop,
    Truth,
    Weights,
)
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node, Observer
from critter.robot.settings import Settings
from critter.robot.spec import Camera, Channel, Robot, Spec, Trip, Trouble

__all__ = [
    "EVERY",
    "NEWEST",
    "Camera",
    "Channel",
    "Command",
    "Context",
    "CritterError",
    "Cue",
    "End",
    "Episode",
    "Frame",
    "Goal",
    "Health",
    "Inbox",
    "Look",
    "Metrics",
    "Node",
    "Observation",
    "Observer",
    "Picture",
    "Predictions",
    "Push",
    "Robot",
    "Settings",
    "Spec",
    "Status",
    "Stop",
    "Trip",
    "Trouble",
    "Truth",
    "Weights",
    "open_run",
]
