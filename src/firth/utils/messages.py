"""Logging to the "firth" logger and to standard error, and formatting of values for messages."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

logger = logging.getLogger("firth")
logger.addHandler(logging.NullHandler())  # `log_warning` already writes to standard error
always_show = False  # set by the command line, which prints messages even if standard error is redirected
_is_suppressed = ContextVar("is_suppressed", default=False)
_captured: ContextVar[list[tuple[int, str]]] = ContextVar("captured")

_MAX_VALUE_LENGTH = 60
_ZERO_WIDTH_JOINERS = "\u200c\u200d"  # not printable, but part of words in Persian and other scripts


@contextmanager
def suppress_output(enabled: bool = True) -> Iterator[None]:
    """If `enabled`, hide this thread's messages and progress bars. INFO messages still reach the logger."""
    token = _is_suppressed.set(enabled or _is_suppressed.get())
    try:
        yield
    finally:
        _is_suppressed.reset(token)


@contextmanager
def capture_messages() -> Iterator[list[tuple[int, str]]]:
    """Record this thread's messages as (logging level, text), so that another process can replay them."""
    token = _captured.set([])
    try:
        yield _captured.get()
    finally:
        _captured.reset(token)


def replay_messages(messages: Iterable[tuple[int, str]]) -> None:
    for level, text in messages:
        if level == logging.WARNING:
            log_warning(text)
        else:
            log_info(text)


def in_notebook() -> bool:
    return "ipykernel" in sys.modules


def is_interactive() -> bool:
    """Whether standard error is a terminal or a notebook, and output is not suppressed."""
    return not _is_suppressed.get() and (in_notebook() or _is_terminal())


def _is_terminal() -> bool:
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False) and sys.stderr.isatty()


def escape_control(text: object) -> str:
    """Replace control characters with backslash escapes, so that a key cannot inject terminal commands."""
    return "".join(
        char if char.isprintable() or char in _ZERO_WIDTH_JOINERS else ascii(char)[1:-1] for char in str(text)
    )


def format_value(value: object) -> str:
    """Return `repr(value)`, truncated to _MAX_VALUE_LENGTH characters. A NumPy scalar prints as a Python one."""
    is_numpy_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0
    if is_numpy_scalar and hasattr(value, "item"):
        value = value.item()
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."


def format_list(values: Sequence[object], max_count: int = 10) -> str:
    """Join the first `max_count` values with commas, and count the rest."""
    text = ", ".join(map(format_value, values[:max_count]))
    if len(values) > max_count:
        text += f" and {len(values) - max_count:,} more"
    return text


def format_option(name: str, value: str | bool = "") -> str:
    """Format an option in command-line and Python syntax: `--time-unit ms (in Python, time_unit="ms")`."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        negation = "" if value else "no-"
        return f"--{negation}{flag} (in Python, {name}={value})"
    if value:
        return f'--{flag} {value} (in Python, {name}="{value}")'
    return f"--{flag} (in Python, {name}=)"


def log_info(text: str) -> None:
    """Log at INFO level. Also print `text` in an interactive session or on the command line."""
    logger.info("%s", text)
    _captured.get([]).append((logging.INFO, text))
    if (always_show and not _is_suppressed.get()) or is_interactive():
        print_stderr(escape_control(text))


def log_warning(text: str) -> None:
    """Report skipped or reinterpreted data: log at WARNING level, and show the text even without a terminal."""
    if _is_suppressed.get():
        return
    logger.warning("%s", text)
    _captured.get([]).append((logging.WARNING, text))
    if always_show:
        print_stderr(f"Warning: {escape_control(text)}")
    else:
        # Attribute the warning to the first stack frame outside this package.
        frame = sys._getframe()
        stack_level = 1
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("firth."):
            frame = frame.f_back
            stack_level += 1
        warnings.warn(escape_control(text), stacklevel=stack_level)


def print_stderr(line: str) -> None:
    """Print to standard error. Write errors are ignored, so that a closed or full stream cannot abort training."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(line, file=sys.stderr, flush=True)
