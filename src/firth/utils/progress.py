"""A progress bar on standard error."""

import sys
from typing import TYPE_CHECKING

from firth.utils import messages

if TYPE_CHECKING:
    from tqdm import tqdm

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {rate_fmt}, {remaining} left{postfix}"


class Progress:
    """A tqdm bar in a terminal or a notebook. Elsewhere its methods do nothing, and tqdm is not imported."""

    def __init__(self, title: str, unit: str, total: int, initial: int = 0) -> None:
        self._bar: tqdm | None = None
        if messages.is_interactive():
            import tqdm as tqdm_module

            self._bar = tqdm_module.tqdm(
                desc=title,
                total=total,
                initial=initial,
                unit=f" {unit}",
                unit_scale=True,
                bar_format=_BAR_FORMAT,
                leave=False,
                file=sys.stderr,
                dynamic_ncols=True,
                smoothing=0.1,
            )

    def advance(self, amount: int = 1, title: str = "", postfix: str = "") -> None:
        """Add `amount` units. A nonempty `title` replaces the text before the bar, and `postfix` that after it."""
        if self._bar is None:
            return
        if title:
            self._bar.set_description_str(title, refresh=False)
            self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.update(amount)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
