"""From JPEG to a video file, and from a video file to pictures."""

import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from critter.robot import limits
from critter.robot.errors import CritterError


class Codec(NamedTuple):
    encoder: str
    crf: int
    preset: str | int
    more: dict[str, str]


CODECS = {
    "h264": Codec("libx264", 23, "veryfast", {}),
    "av1": Codec("libsvtav1", 30, 12, {"svtav1-params": "fast-decode=0"}),  # LeRobot's defaults
}
KEYFRAMES = 2
"""Training reads single frames at random, so every second one stands alone."""
_SAMPLED = 10
"""One picture in this many counts towards the statistics."""
_SEEK_SECONDS = 1.0


def write_video(
    path: Path, jpegs: Iterable[bytes], fps: int, codec: Codec, what: str
) -> tuple[tuple[int, int], np.ndarray]:
    """Gives its height and width, and a (3, 256) histogram of its colours. Pictures stay in YUV all the way."""
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    path.parent.mkdir(parents=True, exist_ok=True)
    decoder: Any = av.CodecContext.create("mjpeg", "r")
    decoder.options, decoder.thread_count = {"max_pixels": str(limits.PICTURE_PIXELS)}, 1
    options = {"g": str(KEYFRAMES), "crf": str(codec.crf), "preset": str(codec.preset), **codec.more}
    to_video, to_rgb, counts = VideoReformatter(), VideoReformatter(), np.zeros(3 * 256, int)
    last, size = None, None
    with av.open(str(path), "w", options={"movflags": "faststart"}) as file:
        stream: Any = file.add_stream(codec.encoder, fps, options=options)
        for number, data in enumerate(jpegs):
            if data is not last:
                try:
                    (picture,) = decoder.decode(av.Packet(last := data))
                except (av.FFmpegError, ValueError):
                    raise CritterError(f"{what} has a damaged picture, {number / fps:.2f} s in.") from None
                if size is None:
                    size = picture.height, picture.width
                    stream.height, stream.width = (side + side % 2 for side in size)  # as yuv420p needs
                    stream.pix_fmt = "yuv420p"
                elif size != (picture.height, picture.width):
                    raise CritterError(f"{what} changes the size of its pictures, {number / fps:.2f} s in.")
                frame = to_video.reformat(
                    picture,
                    stream.width,
                    stream.height,
                    "yuv420p",
                    src_color_range=ColorRange.JPEG,
                    dst_color_range=ColorRange.MPEG,
                )
                frame.pict_type = PictureType.NONE  # or each would be a keyframe, as a JPEG is
            if number % _SAMPLED == 0:
                colours = to_rgb.reformat(picture, format="rgb24").to_ndarray()[::4, ::4] + np.array([0, 256, 512])
                counts += np.bincount(colours.ravel(), minlength=len(counts))
            frame.pts, frame.time_base = number, Fraction(1, fps)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        return (stream.height, stream.width), counts.reshape(3, 256)


def read_video(path: Path, times: Iterable[float], fps: float) -> Iterator[np.ndarray]:
    """The RGB picture at each of these times, which never fall."""
    near, to_rgb = 0.5 / fps, VideoReformatter()
    try:
        # As a file object and as MP4, so that it cannot be a playlist that names other files or hosts.
        with path.open("rb") as raw, av.open(raw, "r", format="mp4") as file:
            stream, at = file.streams.video[0], -np.inf
            stream.codec_context.options = {"max_pixels": str(limits.PICTURE_PIXELS)}
            stream.codec_context.thread_count = 1  # threads would hold frames back, and do not survive a fork
            for t in times:
                if t - at > _SEEK_SECONDS:
                    # An index is by decoding time, so a seek may land a little late.
                    for back in (0, _SEEK_SECONDS, t):
                        file.seek(max(0, round((t - back) / (stream.time_base or 1))), stream=stream)
                        frames = file.decode(stream)
                        if (frame := next(frames, None)) and (at := frame.time) < t + near:
                            break
                while frame and at < t - near:
                    at = frame.time if (frame := next(frames, None)) else at
                if not frame or abs(at - t) > near:
                    raise CritterError(f"The video {path} has no frame at {t:.3f} s, where its dataset needs one.")
                yield to_rgb.reformat(frame, format="rgb24").to_ndarray()
    except (av.FFmpegError, OSError, IndexError, TypeError) as error:
        raise CritterError(f"The video {path} is damaged, or cannot be read ({error!s:.100}).") from None
