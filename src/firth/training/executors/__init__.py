"""Executors run the jobs of a schedule: on one thread, on Hogwild threads, or on synchronously merged replicas."""
