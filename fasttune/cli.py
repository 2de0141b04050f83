"""The command line: options and printing. Nothing heavy is imported until a command runs."""

import argparse
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from fasttune.commands.grid import DEFAULT_GRID, PARAMETERS, parse_ngrams, parse_numbers
from fasttune.experiments import DEFAULT_OUT, PROFILES
from fasttune.options import on_command_line

if TYPE_CHECKING:
    from fasttune.commands.result import Result

_STOPPED = 128  # A shell's status for a program that a signal ended is this plus the signal.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack a label's letters.
        sys.stdout.reconfigure(errors="replace")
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
        return _STOPPED + signal.SIGINT
    except (ValueError, OSError, MemoryError) as error:
        print(f"fasttune: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def run() -> NoReturn:
    """The `fasttune` program."""
    # Importing makes a million lasting objects, which the collector would walk again and again,
    # and once more at exit.
    gc.set_threshold(200_000)
    _unwind_on_signals()
    try:
        status = main()
    except _Terminated as ending:
        status = _STOPPED + ending.args[0]
    # Abandoned threads may still be working, and a shell loop must stop.
    if (number := status - _STOPPED) in (signal.SIGINT, *_ending_signals()):
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    gc.freeze()
    sys.exit(status)


class _Terminated(BaseException):
    """Unlike Ctrl-C, which `select` survives, it always ends the program."""


def _ending_signals() -> list[signal.Signals]:
    return [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _unwind_on_signals() -> None:
    """Turn them into an exception, so that partial files are removed and workers are stopped."""

    def unwind(number: int, _: object) -> NoReturn:
        signal.signal(number, signal.SIG_IGN)  # A second one must not cut the cleaning short.
        raise _Terminated(number)

    for number in _ending_signals():
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores SIGHUP.
            signal.signal(number, unwind)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=partial(signal.signal, number, signal.SIG_DFL))


def _tune(options: argparse.Namespace) -> None:
    from fasttune.cluster import on_cluster
    from fasttune.commands.paths import FILES
    from fasttune.commands.tune import tune

    given = {name: vars(options).pop(name) for name in PARAMETERS}
    options.grid = {name: values for name, values in given.items() if values is not None}
    with on_cluster(vars(options).pop("scheduler")):
        _report(tune, FILES, **vars(options))


def _select(options: argparse.Namespace) -> None:
    from fasttune.commands.paths import FILES
    from fasttune.commands.select import select

    _report(select, FILES, **vars(options))


def _predict(options: argparse.Namespace) -> None:
    from fasttune.commands.predict import write_predictions

    write_predictions(**vars(options))


def _evaluate(options: argparse.Namespace) -> None:
    from fasttune.commands.evaluate import evaluate
    from fasttune.commands.paths import REPORT_FILES
    from fasttune.persistence import load_model

    if (encoder := vars(options).pop("encoder")) is not None:
        options.model = load_model(options.model, encoder)
    _report(evaluate, REPORT_FILES, **vars(options))


def _reproduce(options: argparse.Namespace) -> None:
    from fasttune.experiments.runner import reproduce

    parameters = {name: _typed(value) for name, value in options.parameter}
    reproduce(options.notebooks, options.profile, options.out, parameters, options.scheduler, _say)


def _report(
    command: Callable[..., Result],
    files: Sequence[str],
    out: str | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Run a command, save its result and print it."""
    import json

    from fasttune.commands.paths import check_folder, paths_in

    if out is not None:
        check_folder(out, files, paths_in(arguments["data"], arguments.get("test")))
    result = command(**arguments)
    if out is not None:
        _say(f"Wrote {', '.join(path.name for path in result.save(out))} in {Path(out)}")
    print(json.dumps(result.summary()) if as_json else f"\n{result.describe()}")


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
        ("evaluate", "score a saved model on labelled rows", _evaluate_options, _evaluate),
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
    repeats = "deal the folds this many times (default: more than once if the rows are few)"
    parser.add_argument("--repeats", type=_whole, metavar="N", help=repeats)
    _scheduler_option(parser)
    add = parser.add_argument_group(
        "the grid", "NUMBERS is a list such as 1,3,5 or a range such as 0:1:0.25 (first:last:step)."
    ).add_argument
    for name, values in DEFAULT_GRID.items():
        are_names = isinstance(values[0], str)
        default = ",".join(value if are_names else f"{value:g}" for value in values)
        kind, shown = (_names, "NAMES") if are_names else (_numbers, "NUMBERS")
        flag = "--neighbors" if name == "n_neighbors" else f"--{name}"
        add(flag, dest=name, type=kind, metavar=shown, help=f"default: {default}")
    ngrams = "a term's words or characters (default: 1,1-2 for word, and 4 or 5 for the others)"
    add("--ngrams", dest="ngram_range", type=_ngrams, metavar="LENGTHS", help=ngrams)
    add("--delta", type=_numbers, metavar="NUMBERS", help="default: 1 for bm25+, 0.5 for bm25l")
    share = "for sets of labels, the share of the vote that gives one (default: 0.15 to 0.6)"
    add("--threshold", type=_numbers, metavar="NUMBERS", help=share)
    add("--idf", type=_names, metavar="NAMES", help="of lucene (the default), robertson and atire")
    add("--stop-words", choices=["english"], help="leave out very common words")


def _select_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget", type=float, default=60, metavar="SECONDS", help="time to search (default: 60)"
    )
    about = "also try this sentence encoder: a name on the Hugging Face hub, or a folder"
    parser.add_argument("--encoder", metavar="MODEL", help=about)
    _training_options(parser)


def _training_options(parser: argparse.ArgumentParser) -> None:
    add = _data_options(parser, "files, a folder of class folders, or a data set such as bbc", "+")
    add("--label", metavar="COLUMN", help="the column to predict (default: the obvious one)")
    add("--label-separator", metavar="TEXT", help="a row may have several labels, joined by this")
    add("--drop", action="append", default=[], metavar="COLUMN", help="leave out; may be repeated")
    add("--group", metavar="COLUMN", help="keep rows that share this on one side of each split")
    add("--time", metavar="COLUMN", help="hold out the latest rows, and validate forward in time")
    add("--test", metavar="DATA", help="score on this file, not on a fifth of the rows")
    add = parser.add_argument
    add("--folds", type=_whole, default=5, metavar="N", help="cross-validation folds (default: 5)")
    add("--seed", type=_whole, default=0, metavar="N", help="changes the splits (default: 0)")
    add("--out", default="fasttune-out", metavar="DIR", help="default: fasttune-out")
    _score_options(parser, "f1_macro, or f1_micro for several labels a row")


def _predict_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _model_options(parser)
    _data_options(parser, "the rows to label")
    add("--out", metavar="FILE", help=".csv, .tsv, .xlsx, .parquet, .json(l) (default: print CSV)")
    add("--top", type=_whole, metavar="N", help="add the N likeliest classes")
    add("--probabilities", action="store_true", help="add every class's probability")
    add("--explain", action="store_true", help="add the nearest training texts and deciding words")
    _jobs_option(parser)


def _evaluate_options(parser: argparse.ArgumentParser) -> None:
    _model_options(parser)
    add = _data_options(parser, "labelled rows that the model did not learn from", "+")
    add("--label", metavar="COLUMN", help="the column of true classes (default: as in training)")
    add("--label-separator", metavar="TEXT", help="what joins labels (default: as in training)")
    add("--group", metavar="COLUMN", help="rows that share this count as one in the intervals")
    parser.add_argument("--out", metavar="DIR", help="also write a report there")
    _score_options(parser, "as in training")


def _model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.fasttune file, or the folder that holds it")
    add("--encoder", help="where the model's sentence encoder is now: a folder, or a hub name")


def _score_options(parser: argparse.ArgumentParser, usual: str) -> None:
    add = parser.add_argument
    add("--scoring", metavar="NAME", help=f"the score (default: {usual})")
    add("--json", dest="as_json", action="store_true", help="print the result as one JSON object")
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


def _data_options(parser: argparse.ArgumentParser, about: str, nargs: Any = None) -> Any:
    parser.add_argument("data", nargs=nargs, metavar="DATA", help=about)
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


class _Once(argparse.Action):
    """Stores a value. argparse's own action would let a second one win without a word."""

    given = False

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        if self.given and flag:
            parser.error(f"{flag} takes one value, but was given twice")
        self.given = True
        setattr(options, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print("fasttune", version("fasttune"))
        parser.exit()


def _parsed[T](parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


_numbers, _ngrams = partial(_parsed, parse_numbers), partial(_parsed, parse_ngrams)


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
    import json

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


def _say(line: str) -> None:
    print(line, file=sys.stderr)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    """Print progress, notes and warnings as plain lines."""
    import logging

    log = logging.getLogger("fasttune")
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
