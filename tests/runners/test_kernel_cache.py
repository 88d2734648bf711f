"""The compiled kernels' cache, as jobs on a cluster meet it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

USE_A_KERNEL = """
import numba, numpy as np
from seedbed.runners.sb3.fast.kernels.transitions import mean_of_lowest
print(mean_of_lowest(np.array([[1, 8], [3, 2]], np.float32), 1.0), len(mean_of_lowest.stats.cache_hits))
assert numba.config.CACHE_DIR == "cache" and not numba.config.CACHE_LOCATOR_CLASSES
"""
COMPILED, LOADED = "1.5 0\n", "1.5 1\n"
TRAIN = """
from seedbed.runners.sb3.fast.ppo import FastPPO
from seedbed.runners.sb3.fast.sac import FastSAC
from seedbed.runners.sb3.model.agents import weights_sha256
for model in (FastPPO("MlpPolicy", "Pendulum-v1", n_steps=128, seed=0), FastSAC("MlpPolicy", "Pendulum-v1", seed=0)):
    print(weights_sha256(model.learn(130).policy.state_dict()))
"""


def start(code=USE_A_KERNEL, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes)


def output_of(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output


def test_jobs_on_unlike_processors_compile_at_once_and_each_kind_then_loads_its_own():
    kinds = [{}, {"NUMBA_CPU_NAME": "generic"}]
    for process in [start(**kind) for kind in [*kinds, kinds[0]]]:
        assert output_of(process).endswith((COMPILED, LOADED))
    folders = list(Path("cache/seedbed").iterdir())
    assert [len(list(folder.rglob("*mean_of_lowest*.nbc"))) for folder in folders] == [1, 1]
    assert [output_of(each) for each in [start(**kind) for kind in kinds]] == [LOADED, LOADED]

    for file in Path("cache").rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    assert output_of(start()) == COMPILED
    assert output_of(start()) == LOADED


def test_a_damaged_block_is_never_run_and_only_its_kernel_is_compiled_again():
    output_of(start())
    files = {path: path.stat().st_ino for path in Path("cache").rglob("*.nbc")}
    [damaged] = [path for path in files if "mean_of_lowest" in path.name]
    content = bytearray(damaged.read_bytes())
    content[512:1024] = bytes(512)  # Within the machine code, so that the file still unpickles.
    damaged.write_bytes(content)
    assert output_of(start()) == COMPILED
    assert output_of(start()) == LOADED
    assert all(path.stat().st_ino == inode for path, inode in files.items() if path != damaged)


def test_without_a_folder_to_write_to_a_job_compiles_and_says_so_once():
    Path("cache").touch()
    output = output_of(start())
    assert output.endswith(COMPILED) and output.count("Set NUMBA_CACHE_DIR to a folder that can.") == 1


@pytest.mark.slow
def test_kernels_from_the_cache_give_the_bits_of_those_just_compiled():
    notice, *hashes = output_of(start(TRAIN)).splitlines()
    assert notice.startswith("Compiling") and len(hashes) == 2
    assert output_of(start(TRAIN)).splitlines() == hashes


def test_importing_cached_kernels_compiles_none_of_them_again():
    imports = "import seedbed.runners.sb3.fast.ppo, seedbed.runners.sb3.fast.sac, seedbed.runners.sb3.fast.dqn"
    subprocess.run([sys.executable, "-c", imports], check=True)
    code = f"""
from numba.core.event import install_recorder
with install_recorder("numba:compile") as recorder:
    {imports}
print([event.data["dispatcher"] for _, event in recorder.buffer])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_error_in_a_kernel_that_is_called_by_address_reaches_python():
    from seedbed.runners.sb3.fast.actors import CategoricalActor
    from seedbed.runners.sb3.fast.mlp import Mlp

    too_few, rows = np.zeros(3, np.float32), np.zeros((1, 4), np.float32)
    actor = CategoricalActor(Mlp([4, 2], True, too_few, too_few), (), [2])
    with pytest.raises(ValueError, match="total size of new array must be unchanged"):
        actor.act(rows, rows[:0], None)
