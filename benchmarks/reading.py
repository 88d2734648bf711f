"""Reading event files, beside TensorBoard's EventAccumulator and its Rust data server.

The files have ten tags, and are read with checksums on and no downsampling. The Rust server is timed from its start to
the end of its first load, and the others without their imports.
"""

import subprocess
import time
from pathlib import Path

import numpy as np

from common import in_new_process, measure, print_header, print_row, scratch, spread
from seedbed.logs.events.framing import frame
from seedbed.logs.events.reader import read_events
from seedbed.logs.events.writer import scalar_record, write_events
from seedbed.logs.points import Points

NAME = "events.out.tfevents.1"
TAGS = [
    "rollout/ep_rew_mean",
    "rollout/ep_len_mean",
    "train/loss",
    "train/value_loss",
    "train/entropy_loss",
    "train/approx_kl",
    "train/clip_fraction",
    "train/learning_rate",
    "eval/mean_reward",
    "time/fps",
]


def write_scalars(folder: Path, count: int, seed: int = 0) -> Path:
    index = np.arange(count)
    values = np.random.default_rng(seed).normal(size=count)
    points = Points.of(TAGS, index % len(TAGS), index // len(TAGS) * 20, 1.7e9 + index / 100, values)
    write_events(folder / NAME, points)
    return folder


def seedbed_seconds(folder: str, count: int) -> float:
    started = time.perf_counter()
    assert len(read_events(Path(folder, NAME)).points) == count
    return time.perf_counter() - started


def accumulator_seconds(folder: str, count: int) -> float:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    started = time.perf_counter()
    events = EventAccumulator(folder, {"scalars": 0}).Reload()
    assert sum(len(events.Scalars(tag)) for tag in TAGS) == count
    return time.perf_counter() - started


def rust_seconds(folder: Path) -> float:
    """From its start to the end of its first load, with checksums on and no downsampling."""
    from tensorboard_data_server import server_binary

    options = [
        "--host=127.0.0.1",
        "--port=0",
        "--reload=once",
        "--checksum",
        "--samples-per-plugin=scalars=all",
        "--verbose",
    ]
    started = time.perf_counter()
    with subprocess.Popen(
        [server_binary(), f"--logdir={folder}", *options], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as server:
        next(line for line in server.stderr if "Finished load cycle" in line)
        server.kill()
    return time.perf_counter() - started


def write_images(folder: Path, total_bytes: int) -> Path:
    from tensorboard.compat.proto.event_pb2 import Event

    folder.mkdir()
    event = Event(wall_time=1.7e9)
    event.summary.value.add(tag="frames").image.encoded_image_string = np.random.default_rng(0).bytes(200_000)
    with (folder / NAME).open("wb") as file:
        for step in range(total_bytes // 200_000):
            event.step = step
            file.write(frame(event.SerializeToString()))
            file.writelines(scalar_record(1.7e9, step, tag, 1.0) for tag in TAGS)
    return folder


if __name__ == "__main__":
    with scratch() as root:
        small, large = write_scalars(root / "small", 500_000), write_scalars(root / "large", 5_000_000)
        times: dict[str, list[float]] = {"EventAccumulator": [], "Rust data server": [], "Seedbed": []}
        for _ in range(3):
            times["EventAccumulator"].append(in_new_process(accumulator_seconds, small, 500_000).answer)
            times["Rust data server"].append(rust_seconds(small))
            times["Seedbed"].append(in_new_process(seedbed_seconds, small, 500_000).answer)
        print_header("500,000 scalars", "Seconds", "Speed against EventAccumulator")
        for name, seconds in times.items():
            speeds = [theirs / ours for theirs, ours in zip(times["EventAccumulator"], seconds, strict=True)]
            print_row(name, spread(seconds, ".2f", ""), spread(speeds, ".0f"))
        print_header("Larger files", "Seconds", "Peak MB")
        read = in_new_process(seedbed_seconds, large, 5_000_000)
        print_row(
            "Read 5,000,000 scalars",
            f"{read.answer:.2f} ({read.answer / np.median(times['Seedbed']):.1f}× the above)",
            f"{read.peak_mb:.0f}",
        )
        for name, folder in (
            ("5,000,000 scalars", large),
            ("2 GB, mostly images", write_images(root / "images", 2 * 10**9)),
        ):
            exported = measure("seedbed", "export", folder, "-o", root / "out.csv")
            print_row(f"`seedbed export`: {name}", f"{exported.seconds:.1f}", f"{exported.peak_mb:.0f}")
