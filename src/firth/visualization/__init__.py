"""Visualization of trained vectors: the interactive explorer page, and Matplotlib plots."""

from firth.visualization.explorer import Page, explore

__all__ = ["Page", "explore"]
