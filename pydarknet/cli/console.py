"""How every command uses the terminal: results go to stdout, messages go to stderr, and there are no tracebacks."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pydarknet.errors import DarknetError, DarknetWarning, OutputError
from pydarknet.support.diagnostics import Diagnostic, ModelError

INTERRUPTED = 130
"""The exit code after Ctrl-C or a stop signal."""
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # imports and planning make many objects, and few of them are garbage
log = logging.getLogger("pydarknet")


class Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        if not arguments and "args" not in settings:  # a caller that passes arguments owns the process
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            atexit.register(gc.freeze)  # collecting at exit would take a tenth of a warm `detect`
        # Sources expand their own wildcards. On Windows click would do it first, even for a quoted name.
        return super().main(*arguments, **{"windows_expand_args": False, **settings})

    def invoke(self, ctx: click.Context) -> Any:
        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # our own messages name the file, and OpenCV's do not
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        with _messages_on_stderr(), _stop_signals_as_interrupts():
            try:
                return super().invoke(ctx)
            except ModelError as error:
                click.echo(error, err=True)
            except OutputError as error:
                complain(f"{error}{self._output_advice(ctx)}")
            except DarknetError as error:
                complain(str(error))
            except MemoryError:
                complain("There is not enough memory.")
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                if _is_closed_pipe(error):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail
                else:
                    complain(_explain(error))
            except ImportError as error:
                complain(_explain(error))
        raise SystemExit(1)

    def _output_advice(self, ctx: click.Context) -> str:
        command = self.commands[ctx.invoked_subcommand or ""]
        has_option = any("-o" in parameter.opts for parameter in command.params)
        return " The -o option sets where the output goes." if has_option else ""


def complain(message: str) -> None:
    click.echo(f"error: {message}", err=True)


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports a closed pipe as an invalid argument."""
    return os.name == "nt" and error.errno == errno.EINVAL and error.filename is None


def _explain(error: OSError | ImportError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'output'}: {error.strerror}."
    cause = str(error.__cause__ or error.__context__ or error).strip()
    is_out_of_memory = "failed to map" in f"{error}{cause}"  # the system's loader gives its reason only as text
    advice = " There is too little memory for it. Check `ulimit -v`." if is_out_of_memory else ""
    return f"A library cannot be loaded: {cause}.{advice}"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    is_diagnostic = isinstance(message, Warning) and message.args and isinstance(message.args[0], Diagnostic)
    click.echo(message if is_diagnostic else f"warning: {message}", err=True)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    handler = _Handler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DarknetWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def _stop_signals_as_interrupts() -> Iterator[None]:
    """Let systemd and Docker stop a run as Ctrl-C does. A signal that is ignored, as under nohup, stays ignored."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
