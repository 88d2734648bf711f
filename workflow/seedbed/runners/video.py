"""Films an env, and encodes the frames as MP4."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from seedbed.errors import UserError
from seedbed.files import replacing

_MAX_FRAMES = 1000
_DEFAULT_RATE = 30


class VideoRecorder:
    """Collects an env's pictures, and saves them as a video."""

    def __init__(self) -> None:
        self.frames: list[Any] = []
        self.rate = _DEFAULT_RATE

    @property
    def is_full(self) -> bool:
        return len(self.frames) >= _MAX_FRAMES

    def add(self, env: Any) -> None:
        """Takes the env's picture, if there is room for it."""
        if self.is_full:
            return
        picture = env.render()
        if not isinstance(picture, np.ndarray) or picture.ndim != 3:
            raise UserError("it gives no picture with render_mode='rgb_array'")
        self.rate = round(env.metadata.get("render_fps") or _DEFAULT_RATE)
        height, width, _ = picture.shape
        # H.264 needs even sides.
        padded = np.pad(picture[..., :3], ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        frame = av.VideoFrame.from_ndarray(padded.astype(np.uint8), format="rgb24")
        self.frames.append(frame.reformat(format="yuv420p"))

    def save(self, path: Path, description: str) -> None:
        """Writes the pictures as an MP4 file, with a sentence on what they show. There must be at least one."""
        if self.is_full:
            description += f" The video ends after {_MAX_FRAMES:,} frames."
        with replacing(path) as file, av.open(file, "w", format="mp4") as container:
            container.metadata["comment"] = description
            stream: Any = container.add_stream("h264", rate=Fraction(max(self.rate, 1)), options={"crf": "28"})
            stream.width = self.frames[0].width
            stream.height = self.frames[0].height
            stream.pix_fmt = "yuv420p"
            for frame in self.frames:
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))  # Flushes the encoder.


class EpisodeVideo(NamedTuple):
    film: VideoRecorder
    episode_return: float
    # Whether it lies in the middle half of a sample of episodes.
    is_typical: bool


def description_of(path: Path) -> str:
    """What `VideoRecorder.save` said of a video. Empty if it says nothing."""
    with av.open(str(path)) as container:
        return container.metadata.get("comment", "")
