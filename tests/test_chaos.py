import pytest

from chaos import run_chaos


@pytest.mark.snakemake
@pytest.mark.cold
@pytest.mark.slow
def test_random_kills_change_no_result(tmp_path):
    kills, identical = run_chaos(tmp_path, kills=5, seed=1, steps=2500, seeds=1)
    assert kills.total() == 5
    assert identical and all(identical)
