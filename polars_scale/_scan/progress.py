"""A progress bar for long work, shown only to someone who is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Quick work finishes without a flicker.
DELAY_SECONDS = 2.0


@contextmanager
def progress_bar(
    wanted: bool, title: str, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if not wanted or not (on_terminal or "ipykernel" in sys.modules):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=title,
        unit=unit,
        total=total,
        unit_scale=unit == "rows",
        delay=DELAY_SECONDS,
        leave=False,
    ) as bar:
        yield bar.update
