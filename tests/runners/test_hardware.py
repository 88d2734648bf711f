"""A resume is called exact only on hardware that is known to be alike, and whose generators a checkpoint holds."""

import platform
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from helpers import ON_POLICY, planned, train
from seedbed.errors import TransientError
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.training import trainer
from seedbed.store import provenance

UNKNOWN = "it is not known whether this kind of processor wrote the checkpoint"
READ_HARDWARE = provenance.hardware


def arm(*parts):
    return "\n".join(f"processor\t: 0\nBogoMIPS\t: 50\nCPU implementer\t: 0x41\nCPU part\t: {part}\n" for part in parts)


def epyc(family):
    return f"processor\t: 0\ncpu family\t: {family}\nmodel\t\t: 1\nmodel name\t: AMD EPYC\ncpu MHz\t\t: {family}00\n"


def hardware_of(architecture, cpu_info=None, brand=""):
    """What is recorded on a machine with this /proc/cpuinfo, or on a Mac with this brand string."""
    file = Path("cpuinfo" if cpu_info else "absent")
    if cpu_info:
        file.write_text(cpu_info)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platform, "machine", lambda: architecture)
        patch.setattr(platform, "system", lambda: "Linux")
        patch.setattr(provenance, "_CPU_INFO", file)
        patch.setattr(provenance, "_macos_processor", lambda: brand)
        return READ_HARDWARE()


def reasons_of_a_move(monkeypatch, before, after):
    run = planned({"algo": "ppo", "params": ON_POLICY}, steps=64)
    monkeypatch.setattr(provenance, "hardware", lambda: dict(before))
    train(run, kill_at=[40], finish=False)
    monkeypatch.setattr(provenance, "hardware", lambda: dict(after))
    result = train(run).result()
    assert result.exact == (not result.warnings)
    return [text.removeprefix("The resume at step 32 is not exact: ").rstrip(".") for text in result.warnings]


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (
            ("aarch64", arm("0xd0c")),
            ("aarch64", arm("0xd40")),
            "CPU part 0xd0c to CPU implementer 0x41, CPU part 0xd40",
        ),
        (("arm64", None, "Apple M1"), ("arm64", None, "Apple M3"), "cpu id changed from Apple M1 to Apple M3"),
        (("x86_64", epyc(23)), ("x86_64", epyc(25)), "from cpu family 23, model 1 to cpu family 25, model 1"),
        (("aarch64",), ("aarch64",), UNKNOWN),
    ],
)
def test_a_move_to_what_may_be_another_processor_is_flagged(monkeypatch, before, after, change):
    [reason] = reasons_of_a_move(monkeypatch, hardware_of(*before), hardware_of(*after))
    assert change in reason


def test_the_number_and_order_of_cores_is_no_change(monkeypatch):
    before, after = (hardware_of("aarch64", arm(*parts)) for parts in (["0xd05", "0xd0b"], ["0xd0b", "0xd0b", "0xd05"]))
    assert reasons_of_a_move(monkeypatch, before, after) == []


@pytest.mark.parametrize(
    ("recorded", "now", "reasons"),
    [
        ({"system": "Linux x86_64", "cpu": "AMD EPYC"}, ("x86_64", epyc(25)), []),
        ({"system": "Linux aarch64", "cpu": "aarch64"}, ("aarch64", arm("0xd0c")), [UNKNOWN]),
    ],
)
def test_a_record_without_an_id_is_neither_called_changed_nor_trusted_blindly(monkeypatch, recorded, now, reasons):
    assert provenance.describe_changes(recorded, hardware_of(*now)) == []
    assert reasons_of_a_move(monkeypatch, recorded, hardware_of(*now)) == reasons


def test_a_resume_on_a_device_whose_generator_is_not_saved_is_flagged(monkeypatch):
    describe = trainer.this_machine
    monkeypatch.setattr(trainer, "this_machine", lambda spec, env: describe(replace(spec, device="mps"), env))
    run = planned({"algo": "ppo", "params": ON_POLICY}, steps=64)
    assert train(run, "unbroken").result().exact
    result = train(run, kill_at=[40]).result()
    assert not result.exact and "does not hold the random generator of the device mps" in result.warnings[0]


def test_a_device_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    with pytest.raises(TransientError, match="device: mps, but torch finds no such GPU"):
        train(planned({"algo": "ppo", "device": "mps"}))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    agents.require_device("cuda:1")
    with pytest.raises(TransientError, match="device: cuda:2, but the last GPU here is cuda:1"):
        agents.require_device("cuda:2")
