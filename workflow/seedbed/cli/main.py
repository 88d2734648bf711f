"""The arguments of the `seedbed` command. Each command's module is imported only when it runs."""

import argparse
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import seedbed
from seedbed import library_warnings
from seedbed.console import reporting_errors


def _count(text: str) -> int:
    """A whole number of 1 or more, which may be written as in a config: 1e4 or 10_000."""
    with suppress(ValueError):
        if float(text).is_integer() and float(text) >= 1:
            return int(float(text))
    raise argparse.ArgumentTypeError(f"{text} is not a whole number of 1 or more")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1e12:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number above 0")


def _split(text: str) -> tuple[str, str | None]:
    role, equals, column = text.partition("=")
    if role not in ("env", "agent", "seed") or not equals:
        raise argparse.ArgumentTypeError(f"{text} is none of env=COLUMN, agent=COLUMN and seed=COLUMN")
    return role, column or None


def build_parser() -> argparse.ArgumentParser:
    """The parser of all commands. Each sets `function` to MODULE.FUNCTION in this package."""
    parser = argparse.ArgumentParser(
        prog="seedbed", description="Tools around a Seedbed experiment. `snakemake` runs it."
    )
    parser.add_argument("--version", action="version", version=f"seedbed {seedbed.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: str, summary: str, reads_config: bool = False) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(function=function)
        if reads_config:
            sub.add_argument("--configfile", type=Path, nargs="+", default=[Path("config.yaml")], metavar="FILE")
            sub.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="as given to snakemake")
        return sub.add_argument

    add = command("init", "init.init", "make an experiment folder")
    add("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="default: this folder")
    add("--helper", action="store_true", help="add seedbed_run.py, with which a script of your own logs and resumes")

    add = command("status", "status.status", "show every run, and which would train again", reads_config=True)
    add("--watch", action="store_true", help="refresh until every run has ended")
    add("--json", action="store_true", help="print JSON")
    add("--diff", action="store_true", help="show the edits that would train runs again")
    add("--disk", action="store_const", dest="function", const="disk.disk", help="show what takes the disk space")

    add = command("watch", "watch.watch", "serve the curves and the progress while runs train", reads_config=True)
    add("--port", type=_port, default=0, metavar="N", help="on 127.0.0.1; default: a free one")

    add = command("report", "report.report", "write tables, plots and the report without training", reads_config=True)
    add("--partial", action="store_true", help="use what exists now, marked as partial")

    def choice_of_runs(add: Any, names: tuple[str, ...] = ("env", "agent", "seed")) -> None:
        for name in names:
            add(f"--{name}", nargs="+", action="extend", help=f"only these {name}s")

    add = command(
        "try", "try_runs.try_runs", "run each agent on each env briefly, and estimate the cost", reads_config=True
    )
    choice_of_runs(add, ("env", "agent"))
    add("--steps", type=_count, metavar="N", help="train this many steps; default: a few seconds' worth")

    summary = "keep stored runs after an edit to your code that does not change them"
    add = command("accept", "accept.accept", summary, reads_config=True)
    choice_of_runs(add, ("env", "agent"))
    add("--quick", action="store_true", help="train only the start of each run, and not all of it")
    add("--force", action="store_true", help="accept although the runs would differ")

    add = command("retrain", "retrain.retrain", "have the next snakemake train ended runs again", reads_config=True)
    choice_of_runs(add)
    add("--crashed", action="store_true", help="only the trials of a search that crashed")

    add = command("upgrade", "upgrade.upgrade", "bring this folder and its runs to this release", reads_config=True)
    add("--yes", "-y", action="store_true", help="take changed defaults and newer files, although runs train again")
    add("--keep-runs", action="store_true", help="keep runs that may be wrong, with a warning in the report")

    add = command("verify", "verify.verify", "train runs again from nothing and compare", reads_config=True)
    choice_of_runs(add)
    add("--all", action="store_true", help="every seed and member; without it, the first seed and a few members")

    add = command("archive", "archive.archive", "pack a finished experiment for its readers", reads_config=True)
    add("-o", "--output", type=Path, required=True, metavar="FILE.zip")
    add("--models", action="store_true", help="also pack every trained model")
    add("--include", type=Path, nargs="+", action="extend", default=[], metavar="PATH", help="also pack these")

    add = command("policy", "policy.policy", "export a trained policy as one ONNX file", reads_config=True)
    add("env", metavar="ENV")
    add("agent", metavar="AGENT")
    add("--seed", type=int, metavar="N", help="default: the lowest that the results have")
    add("--best", action="store_true", help="the policy of the best evaluation, in place of the final one")
    add("-o", "--output", type=Path, required=True, metavar="FILE.onnx")

    add = command("push", "push.push", "send runs that have ended to the config's writers", reads_config=True)
    choice_of_runs(add)
    add("--again", action="store_true", help="also send the runs that a writer already has")

    add = command("clean", "clean.clean", "delete stored runs and code that no experiment uses", reads_config=True)
    add("--store", type=Path, help="the store; default: the config's")
    add("--checkpoints", action="store_true", help="also drop the checkpoints of runs that have ended")
    add("--forget", type=Path, action="append", default=[], metavar="DIR", help="let go of a missing experiment's runs")
    add("--yes", "-y", action="store_true", help="delete without asking")

    for name, summary, paths, output in (
        ("export", "write every run under PATH as one CSV", None, "OUT.csv"),
        ("merge", "join files or folders, in this order, as one run in one event file", "+", "DIR"),
    ):
        add = command(name, f"logs.{name}", summary)
        add("path", type=Path, nargs=paths, metavar="PATH")
        add("-o", "--output", type=Path, required=True, metavar=output)
        add(
            "--on-restart",
            choices=["offset", "latest", "longest", "resume"],
            help="where the step counter starts again",
        )
        add("--tags", action="append", default=[], metavar="GLOB", help="keep only these tags; may be repeated")
        add("--step-column", metavar="COLUMN", help="the step column of a table; default: chosen by its name")
        add("--steps-per", type=_positive, metavar="N", help="the env steps in one unit of the step, such as an epoch")
        add("--decimal", choices=[".", ","], help="the decimal mark of a table")
        if name == "export":
            add("--columns", metavar="PATTERN", help='for a column a run, such as "{agent}_seed{seed} - {tag}"')
            summary = "the column that names each row's env, agent or seed; may be repeated"
            add("--split", type=_split, action="append", default=[], metavar="NAME=COLUMN", help=summary)
    return parser


def main() -> None:
    """Runs the command that the arguments name."""
    arguments = build_parser().parse_args()
    module, _, function = arguments.function.partition(".")
    library_warnings.install()
    with reporting_errors():
        sys.exit(getattr(import_module(f"seedbed.cli.{module}"), function)(arguments))
