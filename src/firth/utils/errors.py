"""Exceptions for errors that the user can correct."""

import json
from importlib import import_module
from types import ModuleType


class FirthError(ValueError):
    """Invalid input or options. The message states the cause and, if there is one, the fix."""


class UnknownKeyError(FirthError, KeyError):
    """A key that has no vector."""

    __str__ = Exception.__str__  # KeyError would print the message inside quotes


class MissingExtraError(FirthError, ImportError):
    """A feature whose optional dependencies are not installed."""


def import_optional(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise MissingExtraError with the pip command that installs the package extra `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f'This needs {package}. Install it with: python -m pip install "{_format_requirement(extra)}"'
        ) from error


def _format_requirement(extra: str) -> str:
    """Return the pip requirement for Firth with `extra`, at the URL that this copy was installed from (PEP 610)."""
    from importlib.metadata import distributions

    records = [distribution.read_text("direct_url.json") for distribution in distributions(name="firth")]
    if not records or not records[0]:
        return f".[{extra}]"
    origin = json.loads(records[0])
    scheme_prefix = "git+" if "vcs_info" in origin else ""
    return f"firth[{extra}] @ {scheme_prefix}{origin['url']}"
