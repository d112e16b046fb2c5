"""Tables for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape


def html_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], total: int
) -> str:
    """Return a table of the first of `total` rows, with all text escaped."""

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (
            f"{cell:.4g}" if isinstance(cell, float) else "" if cell is None else str(cell)
            for cell in cells
        )
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    more = [[f"… and {total - len(rows):,} more"]] if total > len(rows) else []
    body = "".join(line("td", row) for row in [*rows, *more])
    # The classes keep Jupyter from reading a name between two $ signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(title)}</caption>'
        f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
    )
