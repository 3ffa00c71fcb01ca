"""The `nnconv` command."""

from nnconv.cli.app import main

__all__ = ["main"]
