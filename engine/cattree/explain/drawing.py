"""A diagram as text, as Graphviz's DOT and as SVG."""

from html import escape
from typing import NamedTuple

from cattree.explain.diagram import Card, Diagram
from cattree.explain.wrapping import text_width, wrap

_FONT, _LINE = 12, 16
_WIDTH, _PADDING, _BAR = 208, 10, 6
_COLUMN_GAP, _ROW_GAP, _MARGIN = 36, 10, 16
_TEXT_EMS = (_WIDTH - 2 * _PADDING) / _FONT
_BOLD = 1.12  # how much wider bold text is
_MOST_LINES = 8
_INK, _FAINT = "#1c2330", "#5d6878"
# Light colours are attributes, which survive a notebook that strips style sheets.
_DARK = """@media (prefers-color-scheme: dark) {
.cattree .paper { fill: #14181f } .cattree .card { fill: #14181f; stroke: #3a4352 }
.cattree .leaf { fill: #202733 } .cattree .track { fill: #3a4352 } .cattree path { stroke: #566175 }
.cattree text { fill: #e6eaf0 } .cattree .faint { fill: #9aa5b5 } }"""


def as_text(diagram: Diagram) -> str:
    lines = []
    for card in diagram.cards:
        answer = f" -> {card.outcome}" if card.is_leaf else f": {card.outcome}"
        more = f", {card.omitted}" if card.omitted else ""
        lines.append(
            f"{'|   ' * card.depth}{card.condition}{answer} [#{card.node}, {card.rows}{more}]"
        )
    return "\n".join([*lines, *([""] if diagram.notes else []), *diagram.notes]) + "\n"


def as_dot(diagram: Diagram) -> str:
    lines = [
        "digraph tree {",
        f'  graph [rankdir=LR, fontname="sans-serif", label={_dot_label(diagram.notes)}];',
        '  node [shape=box, style=rounded, fontname="sans-serif"];',
        '  edge [fontname="sans-serif"];',
    ]
    for card in diagram.cards:
        heading = [] if card.depth else wrap(card.condition, 24, _MOST_LINES)
        label = _dot_label([*heading, card.outcome, f"#{card.node}, {card.rows}", card.omitted])
        style = ', style="rounded,filled", fillcolor="#eef2f7"' if card.is_leaf else ""
        lines.append(f"  {card.node} [label={label}{style}];")
        for child in card.children:
            label = _dot_label(wrap(child.condition, 24, _MOST_LINES))
            lines.append(f"  {card.node} -> {child.node} [label={label}];")
    return "\n".join([*lines, "}\n"])


def _dot_label(lines: list[str]) -> str:
    # Graphviz reads backslashes and HTML entities even in a plain string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines if line) + '"'


class _Line(NamedTuple):
    text: str
    attributes: str = ""


def as_svg(diagram: Diagram) -> str:
    """The root is on the left, so that long conditions and many leaves only make it taller."""
    cards = diagram.cards
    lines = {card.node: _card_lines(card) for card in cards}
    heights = {node: len(own) * _LINE + _BAR + 2 * _PADDING for node, own in lines.items()}
    levels = 1 + max(card.depth for card in cards)
    width = max(levels * (_WIDTH + _COLUMN_GAP) - _COLUMN_GAP, 2 * _WIDTH) + 2 * _MARGIN
    shapes, top = _heading(diagram, width)
    tops = _place(cards, heights, top)
    for card in cards:
        x, y = _MARGIN + card.depth * (_WIDTH + _COLUMN_GAP), tops[card.node]
        for child in card.children:
            turn, fall = _COLUMN_GAP // 2, tops[child.node] - y
            path = f"M{x + _WIDTH} {y + _LINE}h{turn}v{fall}h{turn}"
            shapes.append(f'<path d="{path}" fill="none" stroke="#aab3c0" stroke-width="1.5"/>')
        shapes.append(_card(card, lines[card.node], x, y, heights[card.node]))
    height = max(tops[node] + heights[node] for node in tops) + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="cattree" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" '
        f'font-size="{_FONT}" fill="{_INK}" role="img" aria-label="A decision tree">\n'
        f"<style>{_DARK}</style>\n"
        '<rect class="paper" width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _place(cards: list[Card], heights: dict[int, int], top: int) -> dict[int, int]:
    """A first child is level with its parent, and any other comes below all that went before."""
    tops, y, bottom, depth = {}, top, top, -1
    for card in cards:
        y = y if card.depth > depth else bottom + _ROW_GAP
        tops[card.node], depth = y, card.depth
        bottom = max(bottom, y + heights[card.node])
    return tops


def _card_lines(card: Card) -> list[_Line]:
    faint = f' class="faint" fill="{_FAINT}"'
    return [
        *(_Line(text) for text in wrap(card.condition, _TEXT_EMS, _MOST_LINES)),
        *(_Line(text, ' font-weight="600"') for text in wrap(card.outcome, _TEXT_EMS / _BOLD, 3)),
        *(_Line(text, faint) for text in wrap(f"{card.rows} · #{card.node}", _TEXT_EMS, 4)),
        *([_Line(f"+ {card.omitted}", faint)] if card.omitted else []),
    ]


def _card(card: Card, lines: list[_Line], x: int, y: int, height: int) -> str:
    kind, fill = ("card leaf", "#eef2f7") if card.is_leaf else ("card", "#fff")
    length, bar = _WIDTH - 2 * _PADDING, f'y="{height - _PADDING - _BAR}" height="{_BAR}"'
    parts = [
        f'<g transform="translate({x} {y})">',
        f"<title>{escape(card.condition)}: {escape(card.outcome)}</title>",
        f'<rect class="{kind}" width="{_WIDTH}" height="{height}" rx="6" fill="{fill}" ',
        'stroke="#cfd6e0"/>',
        *(
            _text(line, _PADDING, _PADDING + _FONT - 2 + at * _LINE)
            for at, line in enumerate(lines)
        ),
        f'<rect class="track" x="{_PADDING}" width="{length}" {bar} fill="#dde2ea"/>',
    ]
    for start, share, colour in card.stripes:
        span = f'x="{_PADDING + start * length:.1f}" width="{share * length:.1f}"'
        parts.append(f'<rect {span} {bar} fill="{colour}"/>')
    return "".join([*parts, "</g>"])


def _text(line: _Line, x: float, y: float) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{line.attributes}>{escape(line.text)}</text>'


def _heading(diagram: Diagram, width: int) -> tuple[list[str], int]:
    """The legend and the notes, and where the tree can start below them."""
    shapes, x, y, ems = [], float(_MARGIN), _MARGIN, (width - 2 * _MARGIN) / _FONT
    for words, colour in diagram.legend:
        words = wrap(words, _TEXT_EMS, 1)[0]
        length = 2 * _LINE + text_width(words) * _FONT
        if x + length > width:
            x, y = _MARGIN, y + _LINE
        shapes.append(f'<rect x="{x:.0f}" y="{y}" width="10" height="10" rx="2" fill="{colour}"/>')
        shapes.append(_text(_Line(words), x + _LINE, y + 9))
        x += length
    y += (_LINE + 4) * bool(diagram.legend)
    for text in (line for note in diagram.notes for line in wrap(note, ems, _MOST_LINES)):
        shapes.append(_text(_Line(text, f' class="faint" fill="{_FAINT}"'), _MARGIN, y + 9))
        y += _LINE
    return shapes, y + _ROW_GAP * bool(shapes)
