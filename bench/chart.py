"""A bar chart of speed-ups, as SVG."""

from xml.sax.saxutils import escape

LEFT, BARS, RIGHT, ROW, TOP = 140, 420, 170, 24, 40


def speed_chart(title: str, rows: list[tuple[str, float, str]]) -> str:
    """Each row is a name, how many times as fast as a peer Baton is, and that peer."""
    scale = BARS / max(1.0, *(ratio for _, ratio, _ in rows))
    width, height = LEFT + BARS + RIGHT, TOP + ROW * len(rows) + 28
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for index, (name, ratio, peer) in enumerate(rows):
        y, end = TOP + ROW * index, LEFT + scale * max(ratio, 1)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{scale * ratio:.1f}" height="17" fill="#3b76af"/>',
            f'<text x="{end + 6:.1f}" y="{y + 13}">{ratio:.2f}× {escape(peer)}</text>',
        ]
    level = f"{LEFT + scale:.1f}"
    parts += [
        f'<path d="M{level} {TOP - 6}V{height - 26}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{level}" y="{height - 10}" text-anchor="middle">level</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
