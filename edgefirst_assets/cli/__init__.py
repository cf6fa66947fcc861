"""The `edgefirst-assets` command."""

from edgefirst_assets.cli.app import main

__all__ = ["main"]
