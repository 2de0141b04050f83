"""The command line: options and printing. Nothing heavy is imported until a command runs."""

__lazy_modules__ = ["json", "pathlib", "signal", "fasttune.commands.paths"]

import argparse
import gc
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from fasttune.commands.grid import DEFAULT_GRID, parse_numbers
from fasttune.commands.paths import check_folder
from fasttune.experiments import DEFAULT_OUT, PROFILES
from fasttune.options import on_command_line

if TYPE_CHECKING:
    from fasttune.commands.result import Result

INTERRUPTED = 130
log = logging.getLogger("fasttune")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        with _messages_on_stderr(), on_command_line.set(True):
            vars(options).pop("run")(options)
            sys.stdout.flush()
    except BrokenPipeError:  # As in `fasttune predict … | head`. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("fasttune: stopped.", file=sys.stderr)
        return INTERRUPTED
    except (ValueError, OSError, MemoryError) as error:
        print(f"fasttune: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def run() -> NoReturn:
    """The `fasttune` program."""
    # Importing makes a million lasting objects, which the collector would walk again and again,
    # and once more at exit.
    gc.set_threshold(200_000)
    status = main()
    if status == INTERRUPTED:  # Abandoned threads may still be working, and a shell loop must stop.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    gc.freeze()
    sys.exit(status)


def _tune(options: argparse.Namespace) -> None:
    from fasttune.cluster import on_cluster
    from fasttune.commands.tune import tune

    given = {name: vars(options).pop(name) for name in (*DEFAULT_GRID, "idf")}
    options.grid = {name: values for name, values in given.items() if values is not None}
    with on_cluster(vars(options).pop("scheduler")):
        _report(tune, **vars(options))


def _select(options: argparse.Namespace) -> None:
    from fasttune.commands.select import select

    _report(select, **vars(options))


def _predict(options: argparse.Namespace) -> None:
    from fasttune.commands.predict import predict_file

    predict_file(**vars(options))


def _reproduce(options: argparse.Namespace) -> None:
    from fasttune.experiments.runner import reproduce

    parameters = {name: _typed(value) for name, value in options.parameter}
    reproduce(
        options.notebooks, options.profile, options.out, parameters, options.scheduler, log.info
    )


def _report(command: Callable[..., Result], out: str, as_json: bool, **arguments: Any) -> None:
    """Run a command, save its result and print it."""
    check_folder(out, arguments["data"], arguments["test"])
    result = command(**arguments)
    log.info("Wrote %s in %s", ", ".join(path.name for path in result.save(out)), Path(out))
    print(json.dumps(result.summary()) if as_json else f"\n{result}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fasttune",
        description="Tune a classifier on a file, see how good it is, and label new rows with it.",
        epilog="Try: fasttune tune bbc",
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary, add_options, function in (
        ("tune", "tune BM25-kNN on labelled texts", _tune_options, _tune),
        ("select", "choose a learner for a table or texts, and tune it", _select_options, _select),
        ("predict", "label new rows with a saved model", _predict_options, _predict),
        ("reproduce", "rerun the notebooks with papermill", _reproduce_options, _reproduce),
    ):
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        add_options(command)
        command.set_defaults(run=function)
    return parser


def _tune_options(parser: argparse.ArgumentParser) -> None:
    _training_options(parser)
    _scheduler_option(parser)
    add = parser.add_argument_group(
        "the grid", "NUMBERS is a list such as 1,3,5 or a range such as 0:1:0.25 (first:last:step)."
    ).add_argument
    for name, flag in {"k1": "--k1", "b": "--b", "n_neighbors": "--neighbors"}.items():
        default = ",".join(f"{value:g}" for value in DEFAULT_GRID[name])
        add(flag, dest=name, type=_numbers, metavar="NUMBERS", help=f"default: {default}")
    add("--weights", type=_names, metavar="NAMES", help="default: similarity,uniform")
    add("--idf", type=_names, metavar="NAMES", help="of lucene (the default), robertson and atire")
    add("--stop-words", choices=["english"], help="leave out very common words")


def _select_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="time to search (default: 60)"
    )
    _training_options(parser)


def _training_options(parser: argparse.ArgumentParser) -> None:
    add = _data_options(parser, "a file, a folder of class folders, or a data set such as bbc")
    add("--label", metavar="COLUMN", help="the column to predict (default: the obvious one)")
    add("--group", metavar="COLUMN", help="keep rows that share this on one side of each split")
    add("--test", metavar="DATA", help="score on this file, not on a fifth of the rows")
    add = parser.add_argument
    add(
        "--scoring", default="f1_macro", metavar="NAME", help="what to maximise (default: f1_macro)"
    )
    add("--folds", type=_whole, default=5, metavar="N", help="cross-validation folds (default: 5)")
    add("--seed", type=_whole, default=0, metavar="N", help="changes the splits (default: 0)")
    add("--out", default="fasttune-out", metavar="DIR", help="default: fasttune-out")
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
    _jobs_option(parser)


def _predict_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.fasttune file, or the folder that holds it")
    _data_options(parser, "the rows to label")
    add("--out", metavar="FILE", help=".csv, .tsv, .xlsx, .parquet or .jsonl (default: print CSV)")
    add("--explain", action="store_true", help="add the nearest training texts and deciding words")
    _jobs_option(parser)


def _reproduce_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("notebooks", nargs="*", metavar="NOTEBOOK", help="default: every experiment")
    add("--profile", choices=PROFILES, default="quick", help="how much to run (default: quick)")
    add("--out", default=DEFAULT_OUT, metavar="DIR", help=f"default: {DEFAULT_OUT}")
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook's parameter to a JSON value or a text; may be repeated",
    )
    _scheduler_option(parser)


def _data_options(parser: argparse.ArgumentParser, about: str) -> Any:
    parser.add_argument("data", metavar="DATA", help=about)
    add = parser.add_argument_group("reading the data").add_argument
    add("--text", action="append", default=[], metavar="COLUMN", help="repeat it to join columns")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet of an Excel workbook")
    return add


def _jobs_option(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--jobs", dest="n_jobs", type=_jobs, default=-1, metavar="N", help="default: every core")


def _scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="search on this Dask cluster")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print("fasttune", version("fasttune"))
        parser.exit()


def _numbers(text: str) -> list[int | float]:
    try:
        return parse_numbers(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _whole(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number below 2**32")
    return int(text)


def _jobs(text: str) -> int:
    if not (text.removeprefix("-").isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of cores; -1 means all")
    return int(text)


def _typed(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Try fewer rows, a smaller grid or fewer --jobs."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).split("\n"))


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    """Print progress, notes and warnings as plain lines."""
    handler, level = logging.StreamHandler(sys.stderr), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("Warning: %s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
