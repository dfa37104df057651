"""What all other packages share: specs, messages, nodes, their hosts, the safety gate and storage."""

from critter.robot.errors import CritterError
from critter.robot.messages import Command, Health, Metrics, Observation, Predictions, Stop, Truth, Weights
from critter.robot.node import EVERY, NEWEST, Context, Inbox, Node, Observer
from critter.robot.settings import Settings
from critter.robot.spec import Channel, Robot, Spec, Trip

__all__ = [
    "EVERY",
    "NEWEST",
    "Channel",
    "Command",
    "Context",
    "CritterError",
    "Health",
    "Inbox",
    "Metrics",
    "Node",
    "Observation",
    "Observer",
    "Predictions",
    "Robot",
    "Settings",
    "Spec",
    "Stop",
    "Trip",
    "Truth",
    "Weights",
]
