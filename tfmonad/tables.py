"""Tables of text, for a terminal and for a notebook."""

import html
import os
from collections.abc import Collection, Sequence

from tfmonad import origins
from tfmonad.origins import Origin

Rows = Sequence[Sequence[str]]


def shorten(text: str, width: int) -> str:
    """`text` on one line of at most `width` characters, with none that a terminal would obey."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    """``1 node`` or ``2,000 nodes``."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def source_line(origin: Origin | None) -> str:
    """The user's line, without the folder of its file."""
    if origin is None:
        return ""
    folder = os.path.dirname(origins.location(origin)[0])
    return shorten(origins.describe(origin).removeprefix(os.path.join(folder, "")), 160)


def as_text(header: Sequence[str], rows: Rows, numeric: Collection[int] = ()) -> str:
    """Aligned columns. Those at the positions `numeric` are aligned to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if i in numeric else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def code(text: str) -> str:
    """The HTML for source text."""
    style = "white-space:pre-wrap;word-break:normal;background:none;padding:0"
    return f'<code style="{style}">{html.escape(text)}</code>'


def as_html(
    header: Sequence[str], rows: Rows, numeric: Collection[int] = (), note: str = ""
) -> str:
    """A table whose cells are HTML already, above the plain text `note`."""

    def row(tag: str, cells: Sequence[str]) -> str:
        styles = ["right;white-space:nowrap" if i in numeric else "left" for i in range(len(cells))]
        return "".join(
            f'<{tag} style="vertical-align:top;text-align:{style}">{cell}</{tag}>'
            for style, cell in zip(styles, cells, strict=True)
        )

    body = "".join(f"<tr>{row('td', cells)}</tr>" for cells in rows)
    parts = f"<thead><tr>{row('th', header)}</tr></thead><tbody>{body}</tbody>"
    table = f'<table style="table-layout:auto;margin-left:0">{parts}</table>'
    # MathJax would otherwise typeset whatever stands between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{html.escape(note)}</p></div>'
