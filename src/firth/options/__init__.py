"""The option dataclasses of the readers. Their fields are keyword arguments and command-line flags."""
