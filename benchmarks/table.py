"""Markdown tables, printed a row at a time so that a long benchmark shows its progress."""


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*("---" for _ in columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def _text(cell: object) -> str:
    if isinstance(cell, int | float):
        return f"{cell:,.0f}" if cell >= 100 or isinstance(cell, int) else f"{cell:.3g}"
    return str(cell)
