"""Intrinsic evaluation of word vectors on analogy and word-similarity files."""

from firth.evaluation.report import Report, Score, evaluate

__all__ = ["Report", "Score", "evaluate"]
