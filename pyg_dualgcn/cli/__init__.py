"""The command line. ``commands`` and ``flags`` declare it, and the other modules do the work."""

from pyg_dualgcn.cli.commands import main

__all__ = ["main"]
