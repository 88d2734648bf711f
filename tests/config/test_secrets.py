"""A secret is masked in all that is made to be sent, and the value of a `from_env` is not even stored."""

import base64
import gzip
import io
import json
import os
import re
import shutil
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ROOT, TINY, Project, carry_out, outcome, planned, train
from loaded_modules import forget_modules_in
from seedbed import variables
from seedbed.archive.secrets import SecretRemover
from seedbed.cli.archive import archive
from seedbed.cli.main import build_parser
from seedbed.cli.report import report as draw_report
from seedbed.cli.verify import verify
from seedbed.config.experiment import load_experiment
from seedbed.config.secrets import masked
from seedbed.console import copying_output
from seedbed.errors import UserError
from seedbed.masking import ValueFinder, is_secret_name, mask
from seedbed.plan.plan import plan_experiment
from seedbed.plan.variables import require_variables
from seedbed.steps.train import train as train_step
from seedbed.store.run import StoredRun
from seedbed.store.state import LastFailure

# Every secret of these tests has it.
MARK = "s3cr3t"
A2C = {"algo": "a2c", "params": {"n_steps": 4, "policy_kwargs": {"net_arch": [2]}}}
SMALL = TINY | {"steps": 20, "evaluation": {"every": 10, "episodes": 1, "final_episodes": 2}, "agents": {"a2c": A2C}}


@pytest.fixture(autouse=True)
def a_new_process(monkeypatch, tmp_path):
    """No variable has been read, and the experiment's folder has its own copy of the user's code."""
    monkeypatch.setattr(variables, "_values", {})
    monkeypatch.setattr(variables, "_in_data", ValueFinder({}))
    monkeypatch.setattr(variables, "_in_messages", ValueFinder({}))
    for name in ("my_services", "my_games"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    sys.path.remove(str(ROOT / "tests/user_code"))
    Project(tmp_path / "study", SMALL)
    monkeypatch.chdir(tmp_path / "study")


def shop(**kwargs):
    return {"entry_point": "my_services.Shop", "kwargs": kwargs}


def with_extractor(password):
    extractor = {"features_extractor_class": "my_services.Remote", "features_extractor_kwargs": {"password": password}}
    return A2C | {"params": {"n_steps": 4, "policy_kwargs": {"net_arch": [2]} | extractor}}


def configured(**config):
    Path("config.yaml").write_text(yaml.safe_dump(SMALL | config, sort_keys=False))
    return plan()


def plan():
    return plan_experiment(load_experiment([Path("config.yaml")]))


def command(function, *words):
    return function(build_parser().parse_args([function.__name__, *map(str, words)]))


def unpacked(content):
    """The bytes, and all that zip, gzip, zlib and base64 hide in them."""
    yield content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(io.BytesIO(content)) as packed:
            for name in packed.namelist():
                yield name.encode()
                yield from unpacked(packed.read(name))
    for text in re.findall(rb'(?:":serialized:": "|base64,|>)([A-Za-z0-9+/]{16,}=*)', content):
        with suppress(ValueError):
            inner = base64.b64decode(text)
            yield gzip.decompress(inner) if inner.startswith(b"\x1f\x8b") else inner
    for found in re.finditer(rb"\x78\x01", content):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(content[found.start() :])


def leaks(*paths):
    files = [file for path in map(Path, paths) for file in [path, *path.rglob("*")] if file.is_file()]
    assert files
    parts = {str(file): [os.fsencode(file), *unpacked(file.read_bytes())] for file in files}
    return [name for name, own in parts.items() if any(MARK.encode() in part for part in own)]


def move_into(file, monkeypatch):
    author = Path.cwd()
    shutil.unpack_archive(file, file.parent / "reader")
    monkeypatch.chdir(file.parent / "reader" / file.stem)
    shutil.rmtree(author)
    forget_modules_in(author)
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(author))]


def test_a_name_tells_a_secret():
    secrets = """api_key apiKey APIKEY X-API-Key OPENAI_API_KEY api_key_2 api_keys token hf_token accessToken password
        PGPASSWORD db_pass passphrase secret client_secret SECRET_KEY aws_secret_access_key private_key credentials
        Authorization Proxy-Authorization auth Cookie license_key webhook_url"""
    others = """key door_key keys obs_key norm_obs_keys max_tokens max_token tokens n_tokens tokenizer token_dim
        pad_token eos_token_id cost_per_token password_length password_file api_key_env secret_room author pass"""
    assert [name for name in secrets.split() if not is_secret_name(name)] == []
    assert [name for name in others.split() if is_secret_name(name)] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://me:p@ss@db:5432/shop", "postgres://me:***@db:5432/shop"),
        ("redis://:a/b@db", "redis://:***@db"),
        ("https://0123456789abcdef@host/x", "https://***@host/x"),
        ("https://host/?q=1&api_key=abc&n=2", "https://host/?q=1&api_key=***&n=2"),
        ("host=db password=abc", "host=db password=***"),
        ("sim --token abc --fast", "sim --token *** --fast"),
        ("401 for {'Authorization': 'Bearer a1b2c3d4'}", "401 for {'Authorization': 'Bearer ***'}"),
        ("sword is no swordfish, nor a%2Fb%2Bc1", "*** is no swordfish, nor ***"),
        ("http://host:80/me@home ssh://git@host max_tokens=5 token: expired, in go-token=2-api_key=masked-1/ppo", None),
    ],
)
def test_a_text_loses_the_secrets_that_it_shows_or_repeats(text, expected):
    assert mask(text, ["sword", "a/b+c1"]) == (expected or text)


def test_only_arguments_are_secrets():
    def config(key, user, pin, address):
        kwargs = {"credentials": {"user": user, "pin": pin}, "args": ["--api-key", key], "mirror": address}
        kwargs |= {"token": 2, "use_auth": True, "secret": {"from_env": "A"}, "keys": {"$items": [["token", key]]}}
        env = {"id": "me", "kwargs": kwargs, "wrappers": [{"my.Token": {"colour": "red"}}], "info": {"token": "last"}}
        return {"envs": {"secret": env}, "agents": {"token": {"sweep": {"params.password": [key]}}}}

    assert masked(config("abc123", "me", 1234, "ftp://abc123")) == config("***", "***", "***", "ftp://***")


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"api_key": {"from_env": "A", "default": "x"}}, "envs.env.kwargs.api_key: `from_env` takes the name"),
        ({"api_key": {"from_env": "$A"}}, "envs.env.kwargs.api_key: `from_env` takes the name"),
        ({"api_key": {"from_env": None}}, "envs.env.kwargs.api_key: `from_env` takes the name"),
        ({"from_env": "A"}, "envs.env.kwargs: `from_env` gives one argument its value"),
    ],
)
def test_a_wrong_from_env_is_refused(kwargs, message):
    with pytest.raises(UserError, match=message):
        planned(A2C, shop(**kwargs))


def test_a_variable_replaces_an_inherited_mapping_and_a_literal_keeps_its_fingerprint():
    agent = A2C | {
        "env_kwargs": {"auth": {"user": "me"}},
        "per_env": {"env": {"env_kwargs": {"auth": {"from_env": "A"}}}},
    }
    assert planned(agent).spec.env_kwargs == {"auth": {"from_env": "A"}}
    assert (
        planned(A2C, {"id": "CartPole-v1", "kwargs": {"api_key": "abc"}}).stored.fingerprint == "ee92447f503aea04500b"
    )


def test_literal_secrets_reach_no_report_writer_or_archive_and_that_is_verified(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DIARY", str(tmp_path / "diary"))
    env = shop(url=f"postgres://me:{MARK}-url@db/shop", max_tokens=4096) | {
        "sweep": {"kwargs.api_key": [f"{MARK}-one", f"{MARK}-two"]},
        "tests": {"other": {"kwargs": {"api_key": f"{MARK}-test"}}},
    }
    first = "shop-api_key=masked-1"
    wrappers = [[{"my_services.Signed": {"secret": f"{MARK}-choice", "size": size}}] for size in (1, 2)]
    agents = {
        "a2c": with_extractor(f"{MARK}-net")
        | {"callbacks": [{"my_services.Pager": {"token": f"{MARK}-pager"}}]}
        | {"writers": [{"my_services.Courier": {"token": f"{MARK}-writer"}}]},
        "tuned": A2C
        | {"only": [first], "tune": {"budget": 2, "cut": None, "space": {"wrappers": wrappers}}}
        | {"resources": {"licence_key": f"{MARK}-queue"}},
        "fine": A2C | {"only": [first], "init_from": {"agent": "tuned"}},
    }
    labels = {"shop": "Shop", f"shop-api_key={MARK}-one": "First"}
    analysis = {"tags": [], "formats": ["png"], "labels": labels}
    [run, *_] = configured(envs={"shop": env}, agents=agents, analysis=analysis).trained
    carry_out(plan())
    record = run.stored.result_file
    warned = json.loads(record.read_text()) | {"warnings": [f"The shop frowned at {MARK}-one."]}
    record.write_text(json.dumps(warned))
    command(draw_report)

    report = b"".join(unpacked(Path("results/tiny/report.html").read_bytes())).decode(errors="replace")
    assert leaks("results/tiny/report.html", "results/tiny/tables", "results/tiny/tuning", "results/tiny/plots") == []
    for text in ("frowned at ***", "postgres://me:***@db/shop", "max_tokens: 4096", "Shop, api_key=masked-2"):
        assert text in report
    diary = (tmp_path / "diary").read_text().splitlines()
    told = [line for line in diary if line.startswith("run ")]
    assert f"writer {MARK}-writer" in diary and len(told) == 2 and MARK not in "".join(told)

    assert leaks(record.with_name("model.zip"))
    command(archive, "-o", tmp_path / "out.zip", "--models")
    assert "envs.shop.kwargs.url held a secret, as in postgres://me:***@db/shop." in capsys.readouterr().err
    assert leaks(tmp_path / "out.zip") == [] and plan().trained[0].stored.fingerprint == run.stored.fingerprint
    scores = seedbed.load("results/tiny").scores.drop(columns="fingerprint")

    move_into(tmp_path / "out.zip", monkeypatch)
    require_variables(plan())
    assert not {"train", "train_slot", "decide"} & set(carry_out(plan()))
    assert seedbed.load("results/tiny").scores.drop(columns="fingerprint").equals(scores)
    assert command(verify, "--agent", "a2c", "--env", first) == 1
    assert "kwargs.url: the environment variable SEEDBED_URL is not set" in capsys.readouterr().err
    for name in re.findall(r"export (\w+)=", Path("README.md").read_text()):
        monkeypatch.setenv(name, "the-readers-own")
    assert command(verify, "--agent", "a2c", "fine", "--env", first) == 0
    model, _ = seedbed.load("results/tiny").model(first, "a2c")
    assert model.policy.features_extractor.password == "the-readers-own"


def test_a_game_and_added_seeds_are_archived_without_their_secret(tmp_path, monkeypatch):
    roles = {"left": A2C | {"initial": ["random"]}, "right": A2C}
    game = {"env": "my_services.arena", "kwargs": {"api_key": f"{MARK}-game"}, "roles": roles, "rounds": 1, "seeds": 1}
    carry_out(
        configured(
            seeds=2,
            games={"rps": game | {"method": "alternate", "episodes": 2}},
            envs={"shop": shop(api_key=f"{MARK}-shop")},
            agents={"a2c": A2C, "twin": A2C | {"params": A2C["params"] | {"gamma": 0.98}}},
            decide={"max_seeds": 4},
            analysis={"tags": [], "formats": ["png"]},
        )
    )
    command(archive, "-o", tmp_path / "out.zip")
    assert leaks(tmp_path / "out.zip") == []
    move_into(tmp_path / "out.zip", monkeypatch)
    require_variables(plan())
    assert not {"train", "train_slot", "decide"} & set(carry_out(plan()))
    assert len(list(Path("results/tiny/runs").glob("*/*/seed-2"))) == 2
    for name in ("SEEDBED_API_KEY", "SEEDBED_API_KEY_2"):
        monkeypatch.setenv(name, "the-readers-own")
    assert command(verify, "--env", "rps", "--agent", "left") == 0


def test_an_archive_is_refused_if_another_file_repeats_a_secret(tmp_path):
    carry_out(configured(envs={"shop": shop(api_key=f"{MARK}-shop")}, analysis={"tags": [], "formats": ["png"]}))
    Path("notes.txt").write_text(f"Try {MARK}-shop")
    with pytest.raises(UserError, match=r"secret of envs\.shop\.kwargs\.api_key also stands in notes\.txt"):
        command(archive, "-o", tmp_path / "out.zip", "--include", "notes.txt")
    assert not (tmp_path / "out.zip").exists()


def test_an_archive_is_refused_if_a_zoo_file_has_a_secret():
    entry = {"policy": "MlpPolicy", "n_timesteps": 20, "env_kwargs": {"password": "word"}}
    Path("zoo.yml").write_text(yaml.safe_dump({"CartPole-v1": entry}))
    with_zoo = configured(agents={"a2c": {"zoo": "zoo.yml"}})
    with pytest.raises(UserError, match=r"agents\.a2c\.zoo: its file has a secret in env_kwargs\.password"):
        SecretRemover(with_zoo, yaml.safe_load(Path("config.yaml").read_text()), {})


@pytest.mark.parametrize("vec_env", ["dummy", "subprocess"])
def test_a_variable_is_not_stored_and_a_resume_takes_its_present_value(vec_env, tmp_path, monkeypatch):
    from stable_baselines3 import A2C as Plain

    def export(age):
        for name in ("SHOP", "PAGER", "NET"):
            monkeypatch.setenv(name, f"{MARK}-{age}-{name}")
        monkeypatch.setenv("DB", f"postgres://me:{MARK}-{age}-DB@db")

    def run():
        agent = with_extractor({"from_env": "NET"}) | {"vec_env": vec_env, "normalize": True}
        agent["callbacks"] = [{"my_services.Pager": {"token": {"from_env": "PAGER"}}}]
        env = shop(api_key={"from_env": "SHOP"}, url={"from_env": "DB"})
        return planned(agent, env, steps=48, checkpoint={"every_steps": 16}, evaluation=SMALL["evaluation"])

    export("old")
    unbroken = train(run(), "unbroken")
    paused = train(run(), kill_at=[40], finish=False)
    assert paused.checkpoint_step() == 32 and leaks("store") == []
    export("new")
    monkeypatch.setenv("DIARY", str(tmp_path / "diary"))
    resumed = train(run())
    assert resumed.folder == paused.folder and resumed.result().exact and outcome(resumed) == outcome(unbroken)
    diary = (tmp_path / "diary").read_text()
    assert "-old-" not in diary and f"callback {MARK}-new-PAGER" in diary and f"'{MARK}-new-DB'" in diary
    assert leaks("store") == []
    assert Plain.load(resumed.folder / "model.zip").policy.features_extractor.password == f"{MARK}-new-NET"


def test_only_work_that_is_left_needs_the_variables(monkeypatch):
    envs = {"shop": shop(api_key={"from_env": "SHOP"})}
    agents = {"a2c": A2C | {"callbacks": [{"my_services.Pager": {"token": {"from_env": "PAGER"}}}]}}
    with pytest.raises(UserError) as error:
        require_variables(configured(envs=envs, agents=agents))
    assert [line.partition(" is not set")[0] for line in str(error.value).splitlines()] == [
        "config.yaml: envs.shop.kwargs.api_key: the environment variable SHOP",
        "config.yaml: agents.a2c.callbacks.my_services.Pager.token: the environment variable PAGER",
    ]
    with monkeypatch.context() as exported:
        exported.setenv("SHOP", MARK)
        exported.setenv("PAGER", MARK)
        carry_out(plan())
    require_variables(plan())
    with pytest.raises(UserError, match="variable SHOP") as error:
        require_variables(configured(envs=envs, agents=agents, evaluation=SMALL["evaluation"] | {"final_episodes": 3}))
    assert "PAGER" not in str(error.value)


def test_a_crash_that_repeats_a_variable_is_noted_without_it(monkeypatch):
    monkeypatch.setenv("SHOP", f"{MARK}-shop")
    run = planned(A2C, shop(api_key={"from_env": "SHOP"}, fails=True))
    stored = StoredRun.create(Path("store"), run.spec, run.options)
    with pytest.raises(UserError), copying_output(stored.folder / "train.log"):
        train_step(stored)
    assert stored.read(LastFailure).error == "ValueError: the shop does not know ${SHOP}"
    assert "Asking with ${SHOP}" in (stored.folder / "train.log").read_text() and leaks("store") == []


@pytest.mark.snakemake
def test_snakemake_asks_for_a_variable_first_and_its_own_report_has_no_secret(monkeypatch):
    env = shop(url={"from_env": "DB"}) | {"sweep": {"kwargs.api_key": [f"{MARK}-shop"]}}
    project = Project(".", SMALL | {"envs": {"shop": env}, "precheck": False})
    Path("Snakefile").write_text('configfile: "config.yaml"\n' + Path("Snakefile").read_text())
    assert "envs.shop-api_key=masked-1.kwargs.url: the environment variable DB" in project.snakemake(ok=False)
    assert not Path("results").exists()
    project.snakemake(env=os.environ | {"DB": "postgres://me:only-in-the-job@db"})
    project.snakemake("--report", "own.zip")
    assert leaks("own.zip", "results/tiny/report.html") == []
    stored = [file for folder in ("results", ".snakemake") for file in Path(folder).rglob("*") if file.is_file()]
    assert [file for file in stored if b"only-in-the-job" in file.read_bytes()] == []
