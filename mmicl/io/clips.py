"""Video files, read and written a frame at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from mmicl.errors import UserError
from mmicl.files import atomic_path

from .images import MAX_PIXELS, ImageError

# FFmpeg also reads playlists, whatever they are called, and those name other files and addresses.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg"
MISSING_SECONDS = 0.5  # a whole file may end so much before its header says
MAX_REORDERED = 16  # frames, in H.264
TICK = Fraction(1, 1000)


class Frame(NamedTuple):
    time: float  # seconds after the first frame
    pixels: np.ndarray  # BGR, as a player shows them


@contextmanager
def _opened(path: Path) -> Iterator[av.container.InputContainer]:
    try:
        options = dict(format_whitelist=CONTAINERS, protocol_whitelist="file")
        with av.open(str(path.absolute()), container_options=options) as container:
            yield container
    except (av.FFmpegError, OSError, ValueError) as error:
        foreign = isinstance(error, av.FFmpegError) and isinstance(error, ValueError)
        summary = f"{path}: {'damaged, or not a video' if foreign else getattr(error, 'strerror', None) or error}"
        raise ImageError(f"Cannot read the clip {summary}. Replace it or leave it out.", summary) from error


def _period(stream: av.VideoStream) -> float:
    return float(1 / (stream.guessed_rate or 25))


def _stated_seconds(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """The length in the header, or 0 for the formats of which FFmpeg only estimates it."""
    kind, tick = container.format.name.partition(",")[0], stream.time_base or 0
    lengths = dict(
        mov=(stream.duration or 0) * tick, avi=stream.frames * tick, matroska=(container.duration or 0) / 1e6
    )
    return float(lengths.get(kind, 0))  # type: ignore[arg-type]


def _decoded(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """FFmpeg ends quietly where a file is cut short, so its length is compared with the header's."""
    stated, start, end = _stated_seconds(container, stream), 0.0, 0.0
    for packet in container.demux():
        if (ticks := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
            start = min(start, float(ticks * packet.time_base))
            end = max(end, float((ticks + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            yield from stream.decode(packet)
    if end - start < stated - _period(stream) - MISSING_SECONDS:
        raise ValueError(f"cut short after {end - start:.1f} of {stated:.1f} seconds")


def _upright(frame: av.VideoFrame, stream: av.VideoStream) -> np.ndarray:
    width = max(1, round(frame.width * (stream.sample_aspect_ratio or 1)))
    if width * frame.height > MAX_PIXELS:
        raise ValueError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    pixels = frame.to_ndarray(format="bgr24", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def read_frames(path: Path, every: float) -> Iterator[Frame]:
    """The first frame of each span of ``every`` seconds, or with 0 all. A damaged clip raises an ``ImageError``."""
    with _opened(path) as container:
        if not (stream := container.streams.best("video")):
            raise ValueError("it has no video")
        assert isinstance(stream, av.VideoStream)
        period = _period(stream)
        first, time, due = None, -period, 0.0
        for frame in _decoded(container, stream):
            stamp = frame.time or 0.0
            # Stamps may be missing, start again in a joined file, or in an AVI be a few frames out of order.
            if first is None or stamp - first < time - MAX_REORDERED * period:
                first = stamp - time - period
            time = stamp - first if stamp - first > time + TICK else time + period
            if (shown := round(time, 3)) >= due:
                due = round((math.floor(shown / every + 1e-6) + 1) * every if every > 0.001 else shown + 0.001, 3)
                yield Frame(shown, _upright(frame, stream))
        if first is None:
            raise ValueError("it has no frames")


def clip_comment(path: Path) -> bytes:
    with _opened(path) as container:
        return container.metadata.get("comment", "").encode(errors="replace")


@contextmanager
def writing_clip(path: Path, *, every: float, comment: bytes) -> Iterator[Callable[[Frame], None]]:
    """Gives a function that adds a frame to an MP4, in which it stays until the next one's time."""
    codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
    with atomic_path(path) as scratch, av.open(str(scratch.absolute()), "w", format="mp4") as container:
        container.metadata["comment"] = comment.decode()
        rate = 1 / (TICK * round(1000 * min(max(every, 0.04), 60)))
        stream = container.add_stream(codec, rate, dict(preset="veryfast", bf="0"), time_base=TICK)
        assert isinstance(stream, av.VideoStream)

        def encode(picture: av.VideoFrame | None) -> None:
            try:
                container.mux(stream.encode(picture))
            except av.FFmpegError as error:
                raise UserError(f"Cannot write {path}: {error.strerror}.") from error

        def add(frame: Frame) -> None:
            if not stream.codec_context.is_open:  # the colours of common players' format come in squares of four
                stream.height, stream.width = (side + side % 2 for side in frame.pixels.shape[:2])
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.pixels), format="bgr24")
            picture.pts, picture.time_base = round(1000 * frame.time), TICK
            encode(picture)

        yield add
        encode(None)
