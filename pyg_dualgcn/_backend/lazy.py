"""Names that load on first use: importing torch takes seconds, and ``--help`` must not."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, modules: dict[str, list[str]]) -> Callable[[str], object]:
    """A ``__getattr__`` for ``package``, from the names that each of its modules gives it."""

    def find(name: str) -> object:
        for module, names in modules.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
