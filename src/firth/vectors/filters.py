"""The filters of a search: their validation, and the rows that they allow."""

import os
from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from firth.readers.arrays import iter_values, to_ndarray, to_token_list
from firth.utils.errors import FirthError
from firth.utils.keys import Key, is_key
from firth.utils.messages import format_value
from firth.utils.validation import validate_float, validate_int
from firth.vectors.lookup import Lookup


class Filters(TypedDict, total=False):
    """Keyword options that restrict the results of a search. A zero vector is never a result.

    Attributes:
        restrict_vocab: Search only this many leading rows.
        allow: Return only these keys. A batched search also accepts one list for each query.
        deny: Never return these keys. A batched search also accepts one list for each query.
        min_score: Return only results with at least this score.
    """

    restrict_vocab: int | None
    allow: Key | Iterable[Key] | Iterable[Iterable[Key]] | None
    deny: Key | Iterable[Key] | Iterable[Iterable[Key]] | None
    min_score: float | None


def get_row_limit(vectors: Lookup, filters: Filters) -> int:
    """Reject unknown filter names, and return the number of leading rows to search."""
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise TypeError(f"Unknown option {min(unknown)!r}. The filters are {', '.join(Filters.__annotations__)}.")
    return min(len(vectors), validate_int(filters.get("restrict_vocab") or len(vectors), "restrict_vocab"))


def compute_allowed_mask(vectors: Lookup, filters: Filters) -> np.ndarray:
    """Return whether each row may be a result. Unknown keys in `allow` and `deny` are ignored."""
    row_limit = get_row_limit(vectors, filters)
    mask = vectors.norms > 0
    for name in ("allow", "deny"):
        value = filters.get(name)
        if isinstance(value, str) and vectors.find(value) is None and os.path.isfile(value):  # noqa: PTH113
            raise FirthError(f"{name} takes keys, and {format_value(value)} is a file. Read it into a list first.")
    if (allow := filters.get("allow")) is not None:
        is_listed = np.zeros_like(mask)
        is_listed[vectors.get_rows(allow, skip_unknown=True)] = True
        mask &= is_listed
    if (deny := filters.get("deny")) is not None:
        mask[vectors.get_rows(deny, skip_unknown=True)] = False
    return mask[:row_limit]


def split_filters(
    vectors: Lookup, filters: Filters, query_count: int
) -> tuple[Filters, list[np.ndarray], list[np.ndarray]]:
    """Return the filters common to all queries, then the allowed and the denied rows of each query, if given."""
    shared = filters.copy()
    per_query: dict[str, list[np.ndarray]] = {"allow": [], "deny": []}
    for name in ("allow", "deny"):
        value = filters.get(name)
        if value is None or is_key(value):
            continue
        items = list(iter_values(to_ndarray(value)))
        if not any(isinstance(item, Iterable) and not is_key(item) for item in items):
            shared[name] = items
            continue
        if len(items) != query_count:
            raise FirthError(f"{name} has {len(items):,} lists for {query_count:,} queries. Pass one for each.")
        shared[name] = None
        per_query[name] = [vectors.get_rows(to_token_list(keys), skip_unknown=True) for keys in items]
    return shared, per_query["allow"], per_query["deny"]


def reject_result_filters(filters: Filters) -> None:
    for name in ("allow", "deny", "min_score"):
        if filters.get(name) is not None:
            raise FirthError(f"topn=None returns every row's score, so {name} cannot apply. Set topn to a number.")


def get_min_score(filters: Filters) -> float:
    min_score = filters.get("min_score")
    return -np.inf if min_score is None else validate_float(min_score, "min_score")
