"""The `firth` command. Each subcommand wraps a library call, which it imports lazily to keep --help fast."""

import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TextIO

from cyclopts import App, CycloptsError, Parameter

from firth import __version__
from firth.cli import comparing, convert, corpora, demo, embed, evaluate, events, query, stability, train, visualize
from firth.training.settings import DEFAULT_NGRAM_LENGTHS
from firth.utils import messages
from firth.utils.errors import FirthError
from firth.utils.gensim_hints import get_flag_hint

app = App(
    name="firth",
    help="Learn word, phrase and paragraph vectors from your own text. Start with: firth demo",
    version=__version__,
    default_parameter=Parameter(negative_iterable=()),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
# In the order of --help
_MODULES = [demo, train, query, evaluate, convert, embed, events, corpora, visualize, comparing, stability]
COMMANDS: list[Callable[..., None]] = [command for module in _MODULES for command in module.COMMANDS]
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user error prints one line instead of a traceback."""
    messages.always_show = True
    try:
        app(_expand_subwords_flag(arguments), print_error=False, exit_on_error=False)
        print(end="", flush=True)
    except BrokenPipeError:  # as with `| head`. No output file is lost: commands write those before they print
        _redirect_to_devnull(sys.stdout)
    except CycloptsError as error:
        is_usage_error = not isinstance(error.__cause__, FirthError)  # Cyclopts also wraps our validation errors
        return _report_error(_find_gensim_hint(arguments) or str(error), 2 if is_usage_error else 1)
    except FirthError as error:
        return _report_error(str(error), 1)
    except OSError as error:
        return _report_error(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)
    except MemoryError:
        return _report_error("Out of memory.", 1)
    except KeyboardInterrupt as interrupt:
        return _report_error(str(interrupt) or "Interrupted.", 130)
    finally:
        messages.always_show = False
    return 0


def _expand_subwords_flag(arguments: Sequence[str]) -> list[str]:
    """Insert the default n-gram lengths after a bare --subwords, which would otherwise consume the next arguments."""
    expanded = []
    for argument, next_argument in pairwise([*arguments, ""]):
        expanded.append(argument)
        if argument == "--subwords" and not next_argument.isdigit():
            expanded += map(str, DEFAULT_NGRAM_LENGTHS)
    return expanded


def _find_gensim_hint(arguments: Sequence[str]) -> str | None:
    """Return a message with Firth's equivalent, if a training command was given one of gensim's option names."""
    if not arguments or not arguments[0].startswith("train"):
        return None
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    for flag in flags:
        if hint := get_flag_hint(flag):
            return f"{flag} is gensim's name. In Firth, use {hint}."
    return None


def _report_error(message: str, status: int) -> int:
    """Print `message` as one line on stderr, and return the exit `status`."""
    messages.print_stderr(" ".join(["firth:", *map(messages.escape_control, message.splitlines())]))
    return status


def _redirect_to_devnull(stream: TextIO) -> None:
    """Redirect a broken `stream`. Otherwise the interpreter's final flush would fail, and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale's encoding may lack a key's characters
    gc.set_threshold(100_000)  # imports allocate many objects but no garbage, so collections are wasted
    status = run(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            _redirect_to_devnull(stream)
    if "triton" not in sys.modules:  # its bindings report frozen objects as leaks
        gc.freeze()  # skips the full garbage collection at exit
    sys.exit(status)
