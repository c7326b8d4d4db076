"""Readers and writers of other programs' vector files. They are imported on demand, because some load PyArrow."""
