"""Utilities that every layer shares: errors, logging, validation, streams, threads and resource limits."""
