"""A copy of an unfinished recording, with the index that MCAP viewers need."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap import records
from mcap.writer import Writer

from critter.robot.datasets.recorded import ON_REQUEST
from critter.robot.messages import Frame, Picture
from critter.robot.storage.files import replacing
from critter.robot.storage.recording import Recording
from critter.robot.storage.schemas import Schema

FOLDER = "repaired"
"""Within a run's, where it is not taken for more of the recording."""
_IMAGE = "foxglove.CompressedImage"
_CHUNK_BYTES = 1 << 20


def repair(recording: Recording, path: Path, out: Path) -> int:
    """Copy every whole message of one file, and give how many. Each picture also gets a form that viewers show."""
    pictured = {schema.name: schema for schema in (Schema(kind, recording.spec) for kind in (Frame, Picture))}
    descriptor, image = _image_schema()
    schemas: dict[int, tuple[int, Schema | None]] = {}
    channels: dict[int, tuple[int, Schema | None]] = {}
    cameras: dict[str, int] = {}
    count = 0
    with replacing(out) as partial, partial.open("wb") as file:
        writer = Writer(file, chunk_size=_CHUNK_BYTES)
        writer.start(library="critter")
        image_id = writer.register_schema(_IMAGE, "protobuf", descriptor)
        for record in recording.whole_records(path):
            if isinstance(record, records.DataEnd):  # a summary that was cut short follows
                break
            if isinstance(record, records.Metadata):
                writer.add_metadata(record.name, record.metadata)
            elif isinstance(record, records.Schema):
                number = writer.register_schema(record.name, record.encoding, record.data)
                schemas[record.id] = number, pictured.get(record.name)
            elif isinstance(record, records.Channel):
                number, schema = schemas[record.schema_id]
                channels[record.id] = writer.register_channel(record.topic, record.message_encoding, number), schema
            elif isinstance(record, records.Message):
                number, schema = channels[record.channel_id]
                writer.add_message(number, record.log_time, record.data, record.publish_time, record.sequence)
                count += 1
                if schema:  # the copy lies beside its original, so compression makes little of it
                    picture = schema.decode(record.data)
                    if (camera := getattr(picture, "camera", ON_REQUEST)) not in cameras:
                        topic = f"/{recording.spec.name}/image/{camera}"
                        cameras[camera] = writer.register_channel(topic, "protobuf", image_id)
                    stamp = dict(zip(("seconds", "nanos"), divmod(record.log_time, 10**9), strict=True))
                    data = image(timestamp=stamp, data=picture.data, format="jpeg", frame_id=camera).SerializeToString()
                    writer.add_message(cameras[camera], record.log_time, data, record.publish_time, record.sequence)
        writer.finish()
    return count


def _image_schema() -> tuple[bytes, Any]:
    """Its descriptors, and its class."""
    field, pool = descriptor_pb2.FieldDescriptorProto, descriptor_pool.DescriptorPool()
    time = descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    file = descriptor_pb2.FileDescriptorProto(
        name="foxglove/CompressedImage.proto", package="foxglove", syntax="proto3", dependency=[time.name]
    )
    proto = file.message_type.add(name="CompressedImage")
    kinds = field.TYPE_MESSAGE, field.TYPE_BYTES, field.TYPE_STRING, field.TYPE_STRING
    for number, (name, kind) in enumerate(zip(("timestamp", "data", "format", "frame_id"), kinds, strict=True), 1):
        proto.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    proto.field[0].type_name = ".google.protobuf.Timestamp"
    pool.Add(time)
    pool.Add(file)
    image = message_factory.GetMessageClass(pool.FindMessageTypeByName(_IMAGE))
    return descriptor_pb2.FileDescriptorSet(file=[time, file]).SerializeToString(), image
