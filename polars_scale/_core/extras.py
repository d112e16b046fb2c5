"""Optional dependencies."""

from importlib.util import find_spec


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"{purpose} needs the {module!r} package; install polars_scale with its {extra} "
            f'extra, as with `pip install ".[{extra}]"` in a clone',
            name=module,
        )
