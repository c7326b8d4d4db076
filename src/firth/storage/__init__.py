"""Firth's file format, its migrations, and atomic writing."""
