"""The result of `compare` for one word."""

from typing import NamedTuple

from firth.vectors import Key


class Change(NamedTuple):
    """One word's difference between periods.

    Attributes:
        key: The word.
        score: The number of standard deviations by which `distance` exceeds `usual`.
        distance: Approximately 1 - cosine, between the word's vectors in the periods `between`.
        usual: The baseline distance, which is expected without a change of meaning.
        counts: The word's count in each period; None for vectors without counts.
        neighbors: The word's nearest neighbors in each period.
        significant: Whether `q` is at most the requested false discovery rate.
        q: The lowest false discovery rate at which the change is significant; None if the word was not tested.
        between: The indices of the two periods with the highest score.
    """

    key: Key
    score: float
    distance: float
    usual: float
    counts: tuple[float | None, ...]
    neighbors: tuple[list[Key], ...]
    significant: bool = False
    q: float | None = None
    between: tuple[int, int] = (0, 1)
