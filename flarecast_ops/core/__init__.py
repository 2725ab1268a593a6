"""Types, constants and pure functions that all layers share. This package performs no I/O."""
