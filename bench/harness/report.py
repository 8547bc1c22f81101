"""Figures as a Markdown table and as a chart."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from support import landlock_abi

from .measuring import Figure

START, END = "<!-- figures -->", "<!-- end of figures -->"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cells(figure: Figure) -> list[str]:
    """What, ours, the peers, the ratio and the goal."""
    (first, ours), *peers = figure.values.items()
    scale = "x" if figure.against else f" {figure.unit}"
    goal = ""
    if figure.at_most is not None:
        goal = f"at most {figure.at_most:g}{scale}"
    elif figure.at_least is not None:
        goal = f"at least {figure.at_least:g}{scale}"
    return [
        figure.title,
        f"{number(ours)} {figure.unit}" + ("" if first == "sandlock" else f" ({first})"),
        ", ".join(f"{name} {number(value)}" for name, value in peers),
        f"{figure.score:.2f}x {figure.against}" if figure.against else "",
        goal + ("" if figure.met else ", **missed**"),
    ]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB; "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release().split('-')[0]}, Landlock ABI {landlock_abi()}"
    )


def table(results: Mapping[str, Sequence[Figure]]) -> str:
    rows = [["What", "sandlock", "Beside", "Ratio", "Goal", "`./dev bench`"], ["---"] * 6]
    rows += [[*cells(figure), f"`{name}`"] for name in results for figure in results[name]]
    return f"Measured on: {machine()}.\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def chart(figures: Sequence[Figure]) -> str:
    """An SVG with one group of bars for each comparison, each on its own scale."""
    columns: list[list[str]] = [[], []]
    heights = [8, 8]
    for figure in (figure for figure in figures if figure.against):
        side = heights.index(min(heights))
        x, y = 12 + side * 490, heights[side] + 20
        better = "higher" if figure.unit.endswith("/s") else "lower"
        columns[side].append(
            f'<text x="{x}" y="{y}"><tspan font-weight="bold">{escape(figure.title)}</tspan>'
            f" ({escape(figure.unit)}, {better} is better)</text>"
        )
        for place, (name, value) in enumerate(figure.values.items()):
            y += 18
            width = 250 * value / max(figure.values.values())
            colour = "#9aa4ae" if place else "#1f6feb"
            columns[side].append(
                f'<text x="{x + 154}" y="{y}" text-anchor="end">{escape(name)}</text>'
                f'<rect x="{x + 160}" y="{y - 11}" width="{width:.1f}" height="14" '
                f'fill="{colour}"/><text x="{x + 165 + width:.1f}" y="{y}">{number(value)}</text>'
            )
        heights[side] = y + 10
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="990" height="{max(heights) + 8}" '
        'font-family="sans-serif" font-size="12">'
        '<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *columns[0], *columns[1], "</svg>\n"])


def replace_table(page: Path, new: str) -> None:
    text = page.read_text()
    page.write_text(f"{text[: text.index(START)]}{START}\n{new}{text[text.index(END) :]}")
