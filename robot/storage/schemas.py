"""Messages as protobuf, with schemas built from a robot's spec so that MCAP viewers show channels by name."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal, get_origin

import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from critter.robot.messages import Message, Observation
from critter.robot.spec import Spec

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    int: _Field.TYPE_SINT64,
    float: _Field.TYPE_DOUBLE,
    bool: _Field.TYPE_BOOL,
    str: _Field.TYPE_STRING,
    bytes: _Field.TYPE_BYTES,
}
_LISTS = {list[str]: _Field.TYPE_STRING, list[float]: _Field.TYPE_DOUBLE, np.ndarray: _Field.TYPE_FLOAT}
_UNRECORDED = "session"  # random, and meaningless once the robot has stopped


class Schema:
    """Converts one kind of message to protobuf and back. A field's number is its position, from 1."""

    def __init__(self, kind: type[Message], spec: Spec) -> None:
        self.kind = kind
        self.name = f"critter.{kind.__name__}"
        file = descriptor_pb2.FileDescriptorProto(name=f"{self.name}.proto", package="critter", syntax="proto2")
        proto = file.message_type.add(name=kind.__name__)
        labelled = {"values": spec.channels, "action": spec.actions} if kind is Observation else {}
        self._fields: list[str] = []
        self._packers: dict[str, Callable[[Any], Any]] = {}
        self._unpackers: dict[str, Callable[[Any], Any]] = {}
        for number, field in enumerate(msgspec.structs.fields(kind), 1):
            if field.name == _UNRECORDED:
                continue
            self._fields.append(field.name)
            entry = proto.field.add(name=field.name, number=number, label=_Field.LABEL_OPTIONAL)
            if field.name in labelled:
                self._add_labelled(proto, entry, [channel.name for channel in labelled[field.name]])
            elif field.type == dict[str, float]:
                self._add_map(proto, entry)
            elif field.type in _LISTS:
                entry.type, entry.label = _LISTS[field.type], _Field.LABEL_REPEATED
                if field.type is np.ndarray:
                    entry.options.packed = True
                    self._packers[field.name] = lambda array: np.ravel(array).tolist()
                self._unpackers[field.name] = _floats if field.type is np.ndarray else list
            else:
                entry.type = _SCALARS[str if get_origin(field.type) is Literal else field.type]
        self.descriptor: bytes = descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString()
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        self._class = message_factory.GetMessageClass(pool.FindMessageTypeByName(self.name))
        self._get = attrgetter(*self._fields)

    def encode(self, message: Message) -> bytes:
        return self._class(**self._convert(message, self._packers)).SerializeToString()

    def decode(self, data: bytes) -> Any:
        return self.kind(**self._convert(self._class.FromString(data), self._unpackers))

    def _convert(self, source: Any, converters: dict[str, Callable[[Any], Any]]) -> dict[str, Any]:
        values = dict(zip(self._fields, self._get(source), strict=True))
        for name, convert in converters.items():
            values[name] = convert(values[name])
        return values

    def _nest(self, proto: Any, entry: Any, suffix: str) -> Any:
        nested = proto.nested_type.add(name=entry.name.title() + suffix)
        entry.type, entry.type_name = _Field.TYPE_MESSAGE, f".{self.name}.{nested.name}"
        return nested

    def _add_labelled(self, proto: Any, entry: Any, names: list[str]) -> None:
        nested = self._nest(proto, entry, "")
        for number, name in enumerate(names, 1):
            nested.field.add(name=name, number=number, type=_Field.TYPE_FLOAT, label=_Field.LABEL_OPTIONAL)
        self._packers[entry.name] = lambda array: dict(zip(names, array.tolist(), strict=True))
        self._unpackers[entry.name] = lambda parts: _floats([value for _, value in parts.ListFields()])

    def _add_map(self, proto: Any, entry: Any) -> None:
        nested = self._nest(proto, entry, "Entry")
        nested.options.map_entry = True
        nested.field.add(name="key", number=1, type=_Field.TYPE_STRING, label=_Field.LABEL_OPTIONAL)
        nested.field.add(name="value", number=2, type=_Field.TYPE_DOUBLE, label=_Field.LABEL_OPTIONAL)
        entry.label = _Field.LABEL_REPEATED
        self._unpackers[entry.name] = dict


def _floats(values: Any) -> np.ndarray:
    return np.array(list(values), np.float32)
