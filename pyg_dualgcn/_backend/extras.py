"""Libraries that only some features need."""

from importlib.util import find_spec

_EXTRAS = {
    "tables": ("pandas", "pyarrow", "scipy", "sklearn", "networkx", "openpyxl", "usearch"),
    "plot": ("matplotlib", "sklearn"),
    "trees": ("lightgbm",),
    "sql": ("sqlalchemy",),
    "text": ("sentence_transformers",),
    "onnx": ("onnx", "onnxscript"),
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, _EXTRAS[extra]))


def require(extra: str) -> None:
    missing = [module for module in _EXTRAS[extra] if find_spec(module) is None]
    if missing:
        raise ImportError(
            f"This needs {' and '.join(missing)}, from the extra '{extra}'. In the project's "
            f'folder, run: pip install ".[{extra}]"'
        )
