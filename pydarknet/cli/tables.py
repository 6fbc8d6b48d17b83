"""Text tables."""

from collections.abc import Sequence


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a text table. A column whose heading starts with ">" is aligned to the right."""
    lines = [[heading.removeprefix(">") for heading in headings], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    specs = [
        f"{'>' if heading.startswith('>') else '<'}{width}" for heading, width in zip(headings, widths, strict=True)
    ]
    return "\n".join("  ".join(map(format, line, specs)).rstrip() for line in lines)
