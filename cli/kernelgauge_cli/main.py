"""The entry point. It gathers the commands, and turns a UserError into one sentence and exit code 2."""

from __future__ import annotations

import errno
import importlib
import io
import os
import pkgutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelgauge import __version__
from kernelgauge.errors import UserError
from kernelgauge.redaction import redact
from kernelgauge_cli import commands
from kernelgauge_cli.options import EXIT_NO_ANSWER
from kernelgauge_cli.terminal import printable
from kernelgauge_runners.api import MultipleErrors

_EXTRA_OF_MODULE = {
    **dict.fromkeys(("alembic", "fastapi", "jinja2", "plotly", "sqlalchemy", "starlette", "uvicorn"), "server"),
    "psycopg": "postgres",
    "torch": "gpu",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"kernelgauge {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Track the speed of GPU kernels, commit by commit."""


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def _hide_python_types(command: Any) -> Any:
    """Recent Typer shows `<bool>` beside each flag and `<list[str]>` beside arguments, and has no setting for it."""
    for parameter in command.get_params(typer.Context(command)):
        if parameter.param_type_name == "argument" or parameter.is_flag:
            parameter.display_type_rich = lambda ctx: None
    for inner in getattr(command, "commands", {}).values():
        _hide_python_types(inner)
    return command


def main() -> None:
    _replace_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # JSON and CSV in a file are UTF-8 whatever the locale. A terminal gets escapes for what it cannot show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        _check_arguments()
        _check_working_directory()
        try:
            _hide_python_types(typer.main.get_command(build_app()))(prog_name="kernelgauge")
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()  # so that a full disk is reported here
    except MultipleErrors as errors:
        _fail(*map(printable, errors.problems))
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.stdout = None  # or Python would flush it again, and fail, on its way out
        _fail(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_OF_MODULE:
            raise
        _fail(f"This needs {error.name}; install kernelgauge with its [{_EXTRA_OF_MODULE[error.name]}] extra.")


def _replace_closed_streams() -> None:
    """Open /dev/null for each standard stream that a launcher has closed, or the next file would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = Path(os.devnull).open(mode, errors="backslashreplace")  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _check_working_directory() -> None:
    try:
        Path.cwd()
    except OSError as error:
        raise UserError(f"Cannot use the working directory: {error.strerror}.") from None


def _check_arguments() -> None:
    """Refuse arguments that are not UTF-8. Names end up in JSON, URLs and the database, which all need text."""
    for argument in sys.argv[1:]:
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise UserError(f"The argument {os.fsencode(argument)!r} is not valid UTF-8.") from None


def _fail(*messages: str) -> None:
    for message in messages:
        lines = redact(message).expandtabs().splitlines()  # a server's text or a log may be part of it
        print("Error:", "\n".join(map(printable, lines)), file=sys.stderr)
    sys.exit(EXIT_NO_ANSWER)
