"""The figures as Markdown tables and as a chart."""

from html import escape
from statistics import median

from compare import BURST, LONG, MEMORY, PLAIN, START, STREAMS, TOOL
from stage import FLOOR, LEAN_PEER, OURS, PEER

# By measure, then by column: one value for each time it was measured.
Table = dict[str, dict[str, list[float]]]

CHARTED = [START, PLAIN, BURST, TOOL, LONG, MEMORY, STREAMS]
COLOURS = {PEER: "#8c959f", LEAN_PEER: "#c3cad2", OURS: "#0969da", FLOOR: "#d4a72c"}


def markdown(table: Table, rows: list[str], columns: list[str]) -> str:
    compares = PEER in columns and OURS in columns
    heading = ["", *columns, *(["Better by"] if compares else [])]
    lines = [heading, ["---"] + ["--:"] * (len(heading) - 1)]
    for name in filter(table.__contains__, rows):
        cells = [with_spread(table[name].get(column, [])) for column in columns]
        lines.append([name, *cells, *([advantage(name, table[name])] if compares else [])])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def with_spread(values: list[float]) -> str:
    """The median, and half the range as a share of it."""
    if not values:
        return ""
    spread = (max(values) - min(values)) / 2 / median(values)
    return f"{number(median(values))} ±{spread:.0%}"


def advantage(name: str, row: dict[str, list[float]]) -> str:
    """Over the peer as it comes, and in brackets with one certificate."""
    power = -1 if name.startswith("Turns per second") else 1
    peers = (median(row[peer]) for peer in (PEER, LEAN_PEER) if peer in row)
    first, *rest = (f"{number((peer / median(row[OURS])) ** power, 2)}\u00d7" for peer in peers)
    return " ".join([first, *(f"({ratio})" for ratio in rest)])


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def chart(table: Table) -> str:
    """Each group of bars has a linear scale of its own."""
    shapes, y = [], 8
    for name in CHARTED:
        medians = {who: median(table[name][who]) for who in COLOURS if who in table[name]}
        shapes.append(f'<text x="12" y="{y + 16}" font-weight="600">{escape(name)}</text>')
        y += 24
        for who, value in medians.items():
            width = 520 * value / max(medians.values())
            shapes += [
                f'<text x="150" y="{y + 11}" text-anchor="end">{who}</text>',
                f'<rect x="158" y="{y}" width="{width:.1f}" height="13" fill="{COLOURS[who]}"/>',
                f'<text x="{164 + width:.0f}" y="{y + 11}">{number(value)}</text>',
            ]
            y += 16
        y += 6
    frame = f'viewBox="0 0 740 {y + 8}" font-family="sans-serif" font-size="12" fill="#1f2328"'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>'
    return "\n".join([opening, background, *shapes, "</svg>\n"])
