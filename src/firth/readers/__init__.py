"""Readers of users' input: files, streams, tables and arrays. Nothing here imports Numba.

files -> records -> delimited -> tables -> documents, columns -> times, edges, names
"""
