import re
from pathlib import Path

import av
import pytest

from helpers import TINY, Project
from seedbed.config.experiment import load_experiment
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.records import read_record
from seedbed.reporting.html.video import Video
from seedbed.steps import video
from texts import numbers_after

REEL = {"entry_point": "my_pictures.Reel"}


def brightness(path):
    with av.open(path) as film:
        return [frame.to_ndarray(format="rgb24").mean() for frame in film.decode(video=0)]


def recorded():
    job = publishing_jobs(plan_experiment(load_experiment([Path("config.yaml")]))).videos
    video.record_videos(job)
    return read_record(job.layout.videos_index, list[Video])


def test_a_video_shows_a_typical_episode_with_its_own_return(monkeypatch):
    envs = {
        "plain": REEL,
        "failing": REEL | {"kwargs": {"failures": [140, 240]}},
        "long": REEL | {"kwargs": {"length": 1024}},
        "shuffled": {"entry_point": "my_pictures.ShuffledReel"},
    }
    config = {"envs": envs, "steps": 16, "evaluation": {"episodes": 1, "final_episodes": 1}, "video": True}
    project = Project(".", TINY | config)
    project.carry_out()
    videos = recorded()
    returns = [int(re.search(r"A typical episode, with a return of (\d+)\.", each.title)[1]) for each in videos]
    assert returns[:3] == [140, 100, 140] and 20 <= returns[3] <= 200
    for each, value, frames in zip(videos, returns, [4, 4, 1000, 4], strict=True):
        assert brightness(project.results / each.file) == pytest.approx([value] * frames, abs=4)
    assert [each.title.endswith("ends after 1,000 frames.") for each in videos] == [False, False, True, False]

    monkeypatch.delattr(video, "_record_in_fork")
    assert recorded() == videos


@pytest.mark.snakemake
def test_the_videos_stay_when_one_seed_fails():
    project = Project(".", TINY | {"seeds": 2, "steps": 16, "envs": {"reel": REEL}, "video": True})
    Path("broken").touch()
    project.snakemake(ok=False)
    report = (project.results / "report.html").read_text()
    assert numbers_after("Partial results:", report) == [1, 2] and "data:video/mp4" in report
    assert "seed 0 (the median" in report and numbers_after("A typical episode,", report) == [140]
