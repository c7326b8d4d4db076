"""Lazy migration of format version 1 to the current version. The file itself is not changed."""

import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

EntryFactory = Callable[[], object]

_READER_OPTIONS = ("document", "column", "id_column")  # version 1 stored these in the entry "asked"
_REMOVED_CHECKPOINT_ENTRIES = {"checksum", "vectors.norms", "contexts.norms", "documents.norms"}


def migrate_version_1(
    file_type: str, names: Collection[str], read_entry: Callable[[str], Any]
) -> dict[str, EntryFactory | None]:
    """Map each entry that differs between the versions to a function that computes it, or to None if it was removed.

    `names` are the entries in the file. `read_entry` returns one without validating it, and is not called until one
    of the functions is.
    """
    changes: dict[str, EntryFactory | None] = {}
    if "tokenizer" in names:
        changes["tokenizer"] = lambda: _migrate_tokenizer(
            read_entry("tokenizer"), read_entry("keys") if "keys" in names else []
        )
    if "asked" in names:
        changes["asked"] = lambda: _migrate_user_options(read_entry("asked"), read_entry("settings"))
        changes["reading"] = lambda: _build_reader_config(read_entry("asked"))
    if file_type == "corpus":
        changes["reading"] = lambda: _build_reader_config({})
    if "documents.keys" in names:  # ids that come from no column may be file paths, so they are treated as private
        changes["documents.files"] = lambda: read_entry("asked").get("id_column") is None
    if file_type == "checkpoint":
        changes |= dict.fromkeys(_REMOVED_CHECKPOINT_ENTRIES)
        changes["run"] = lambda: _migrate_run(read_entry("run"))
        changes["settings"] = lambda: _migrate_sample(read_entry("settings"), int(read_entry("counts").sum()))
    return changes


def _migrate_tokenizer(tokenizer: dict, keys: list[object]) -> dict[str, object]:
    """In version 1 the rule "words" lowercased İ to i plus U+0307. `dotted_i` keeps such keys reachable."""
    is_words_rule = tokenizer["rule"] == "words"
    dotted_i = is_words_rule and "i\u0307" in "".join(map(str, [*keys, *tokenizer["phrases"]]))
    return tokenizer | {"lowercase": is_words_rule, "stop_words": [], "dotted_i": dotted_i}


def _migrate_user_options(user_options: Mapping[str, object], setting_names: Collection[str]) -> dict[str, object]:
    """Keep only the model's settings: version 1 also stored reader and run options in this entry."""
    settings = {name: user_options[name] for name in setting_names}
    return {"settings": settings, "phrases": False, "closed": False}


def _build_reader_config(user_options: Mapping[str, object]) -> dict[str, object]:
    options = {name: str(user_options[name]) for name in _READER_OPTIONS if user_options.get(name) is not None}
    return {"options": options, "separator": "", "columns": 0}


def _migrate_sample(settings: dict, token_count: int) -> dict[str, object]:
    """In version 1, sample >= 1 was an absolute count. Convert it to a fraction, so a resumed run subsamples alike."""
    sample = settings["sample"]
    if sample >= 1:
        return settings | {"sample": sample / token_count if sample < token_count else 0}
    return settings


def _migrate_run(run: dict) -> dict[str, object]:
    run_state = {name: value for name, value in run["standing"].items() if name != "history"}
    return run | {"standing": run_state, "replaces": None}


def compute_version_1_checksum(tensors: Mapping[str, np.ndarray]) -> int:
    """Return the CRC-32 of all tensors but the checksum, in name order. In version 1 only checkpoints had one."""
    checksum = 0
    for name in sorted(tensors.keys() - {"checksum.json"}):
        checksum = zlib.crc32(tensors[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
