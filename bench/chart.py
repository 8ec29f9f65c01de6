"""Draws docs/performance.svg from the first table of docs/performance.md."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LEFT, DECADE, ROW = 390, 130, 20


def first_table() -> list[dict[str, str]]:
    page = (DOCS / "performance.md").read_text()
    heading, _, *lines = page[page.index("\n|") :].strip().split("\n\n")[0].splitlines()

    def cells(line: str) -> list[str]:
        return [cell.strip().replace("`", "") for cell in line.strip("|").split("|")]

    return [dict(zip(cells(heading), cells(line), strict=True)) for line in lines]


def draw(rows: list[dict[str, str]]) -> str:
    height = ROW * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + 4 * DECADE}" '
        f'height="{height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for power in range(4):
        x = LEFT + power * DECADE
        parts.append(f'<path d="M{x} 8V{height - 24}" stroke="#ccc"/>')
        parts.append(
            f'<text x="{x}" y="{height - 8}" text-anchor="middle">{10**power}&#215;</text>'
        )
    for index, row in enumerate(sorted(rows, key=lambda row: -float(row["Ratio"]))):
        y, width = 12 + index * ROW, round(math.log10(float(row["Ratio"])) * DECADE)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{escape(row["Job"])}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{max(width, 1)}" height="14" fill="#3b6fb6"/>',
            f'<text x="{LEFT + max(width, 0) + 5}" y="{y + 11}">{row["Ratio"]}&#215;</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw(first_table()))
