"""Gathers the commands, and turns every way in which one can end into an exit status."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from nnconv import __version__
from nnconv.cli.terminal import notices_on_stderr, tell
from nnconv.errors import NnconvError

# Each is a function or a group of commands of this name, in a module of this name.
COMMANDS = (
    "convert",
    "verify",
    "deploy",
    "run",
    "bench",
    "inspect",
    "ops",
    "devices",
    "hostlib",
    "drivers",
)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0, with 1 for a failure, or with 2 for wrong usage."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # Spares the scans at exit, which take a tenth of a small conversion and free nothing of worth.
    atexit.register(gc.freeze)
    # As an exception, it lets drafts and files on a phone be removed.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with notices_on_stderr():
            _application(arguments)(arguments, prog_name="nnconv")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        if os.environ.get("NNCONV_DEBUG"):
            raise
        tell(f"error: {_explained(error)}")
    finally:
        signal.signal(signal.SIGTERM, earlier)
    sys.exit(1)


def _application(arguments: Sequence[str]) -> typer.Typer:
    # Help drawn by rich would take longer than all the rest of a quick command.
    app = typer.Typer(
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_nnconv)
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        command = getattr(import_module(f"nnconv.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # Given as short_help, a line is wrapped to the terminal's width, and not cut.
            summary = (command.__doc__ or "").partition("\n")[0]
            app.command(name, short_help=summary)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"nnconv {__version__}")
        raise typer.Exit


def _nnconv(
    version: Annotated[
        bool,
        typer.Option("--version", is_eager=True, callback=_print_version, help="Show the version."),
    ] = False,
) -> None:
    """Compile ONNX and TFLite models to Android NNAPI graphs, and prove them on this machine.

    The usual way is convert, verify, deploy. `nnconv COMMAND --help` lists a command's flags.
    """


def _explained(error: Exception) -> str:
    match error:
        case NnconvError():
            return str(error)
        case MemoryError():
            return "this machine is out of memory"
        case OSError(strerror=str(reason), filename=filename):
            return f"{filename}: {reason}" if filename else reason
        case _:
            place = "".join(f", {note}" for note in getattr(error, "__notes__", ())[:1])
            return (
                f"a fault in nnconv itself{place}: {type(error).__name__}: {error}\n"
                "Set NNCONV_DEBUG=1 to see where it happened."
            )
