"""Model alignment, semantic change detection, and bootstrap intervals for similarities."""

from firth.analysis.alignment import align
from firth.analysis.change import Change
from firth.analysis.comparison import Comparison, compare
from firth.analysis.stability import Ensemble, Interval, Neighbor, Stability

__all__ = ["Change", "Comparison", "Ensemble", "Interval", "Neighbor", "Stability", "align", "compare"]
