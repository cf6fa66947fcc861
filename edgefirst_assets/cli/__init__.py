"""The `edgefirst-assets` command."""

from edgefirst_assets.cli.commands import main

__all__ = ["main"]
