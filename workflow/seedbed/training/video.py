"""Encodes frames as MP4."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from seedbed.errors import UserError
from seedbed.files import replacing

MAX_FRAMES = 1000


class Film:
    def __init__(self) -> None:
        self.frames: list[Any] = []
        self.rate = 30

    def add(self, env: Any) -> bool:
        """Takes the env's picture. Says whether there is room for more."""
        picture = env.render()
        if not isinstance(picture, np.ndarray) or picture.ndim != 3:
            raise UserError("it gives no picture with render_mode='rgb_array'")
        self.rate = round(env.metadata.get("render_fps") or 30)
        # H.264 needs even sides.
        even = np.pad(picture[..., :3], ((0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)), mode="edge")
        self.frames.append(av.VideoFrame.from_ndarray(even.astype(np.uint8), format="rgb24").reformat(format="yuv420p"))
        return len(self.frames) < MAX_FRAMES

    def save(self, path: Path) -> None:
        with replacing(path) as file, av.open(file, "w", format="mp4") as container:
            stream: Any = container.add_stream("h264", rate=Fraction(max(self.rate, 1)), options={"crf": "28"})
            stream.width, stream.height, stream.pix_fmt = self.frames[0].width, self.frames[0].height, "yuv420p"
            for frame in [*self.frames, None]:
                container.mux(stream.encode(frame))
