"""Links readings into passages: each piece of text once, from when it appears until it goes."""

import difflib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from tracks.text.lines import Box, Line, Reading, letters

_GRACE = 3.0  # Seconds for which text may be hidden, and still be the same passage afterwards.
_SURE = 0.98  # Readings this confident differ only where the text does.


@dataclass
class Passage:
    """A line, or several that belong together.

    Attributes:
        is_standing: It is a logo, a footer or a program's menu.
        line_box: That of its last line, whose height is the size of its type.
    """

    start: float
    end: float
    text: str
    confidence: float
    box: Box
    is_still: bool = True
    is_heading: bool = False
    is_standing: bool = False
    line_box: Box = field(init=False)

    def __post_init__(self) -> None:
        self.line_box = self.box


def link(readings: Iterable[Reading]) -> list[Passage]:
    """A line that is read again, scrolls, is partly covered or is being typed stays one passage."""
    passages: list[Passage] = []
    shown: dict[int, Passage] = {}
    hidden: list[tuple[float, Passage]] = []  # With the time of the reading that missed each.
    count = 0
    for reading in readings:
        hidden = [(time, passage) for time, passage in hidden if reading.time - time <= _GRACE]
        for number, time in reading.gone:
            passage = shown.pop(number)
            passage.end = max(time, passage.end)
            hidden.append((reading.time, passage))
        for line in reading.new:
            candidates = [passage for _, passage in hidden]
            if continued := _continued(line, candidates):
                hidden = [(time, other) for time, other in hidden if other is not continued]
                _update(continued, line)
            else:
                passages.append(_begun(line, candidates))
            shown[count] = continued or passages[-1]
            shown[count].end, count = reading.time, count + 1
    return passages


def _begun(line: Line, gone: list[Passage]) -> Passage:
    """It starts no sooner than the text that it has replaced ends."""
    start = max([line.start, *(other.end for other in gone if other.box.overlap(line.box) > 0.6)])
    return Passage(start, start, line.text, line.confidence, line.box, line.is_still)


def _continued(line: Line, candidates: list[Passage]) -> Passage | None:
    own = letters(line.text)
    nearest_first = sorted(candidates, key=lambda passage: -passage.box.overlap(line.box))
    same = (p for p in nearest_first if letters(p.text) == own and _same_size(p.box, line.box))
    return next(same, None) or next((p for p in nearest_first if _is_variant(line, p)), None)


def _is_variant(line: Line, passage: Passage) -> bool:
    """Whether it is more or less of the passage's text in the same place, or a misreading of it."""
    own, other = letters(line.text), letters(passage.text)
    numbers = {_digits(own), _digits(other)} - {""}
    if len(numbers) > 1 or not _same_size(line.box, passage.box):
        return False
    is_in_place = line.box.overlap(passage.box) > 0.6
    if is_in_place and (own.startswith(other) or own in other):
        return line.start <= passage.end + _GRACE and not _is_retitled(line, passage)
    is_doubtful = min(line.confidence, passage.confidence) < _SURE
    if not is_doubtful or not (is_in_place or len(own) >= 12):
        return False
    return difflib.SequenceMatcher(None, own, other).ratio() >= 0.85


def _is_retitled(line: Line, passage: Passage) -> bool:
    """Large type is not typed or covered: "Results" after "Results so far" is another slide."""
    return line.box.height >= 0.06 and passage.end - passage.start > _GRACE


def _update(passage: Passage, line: Line) -> None:
    """Keeps the fuller reading, or else the surer one, and the place where it now is."""
    growth = len(letters(line.text)) - len(letters(passage.text))
    is_typed = growth > 0 and letters(line.text).startswith(letters(passage.text))
    if is_typed or (growth >= -1 and line.confidence > passage.confidence):
        passage.text, passage.confidence = line.text, line.confidence
    if growth >= -1:
        passage.box = passage.line_box = line.box


def _same_size(one: Box, other: Box) -> bool:
    return 0.6 < one.height / other.height < 1 / 0.6


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


# JOINED What passages are to each other: a heading, the lines of one bullet, a logo that stands.
_TOGETHER = 0.75  # Seconds within which lines count as appearing at once.
_LEAST_HEADING, _LEAST_TITLE = 0.045, 0.06  # Of the picture's height: at the top; anywhere.
_MARGIN = 0.12  # Of the picture's height.
_LEAST_SECONDS = 1.5  # Small print that goes sooner is a tooltip, or was caught while it scrolled.
_CODE = re.compile(r"[{}|=_]|\w\(|//|;$")


def laid_out(passages: list[Passage]) -> list[Passage]:
    """The passages in reading order, with wrapped lines joined, and logos and headings marked."""
    passages = [passage for passage in passages if not _is_fleeting(passage)]
    blocks = [block for group in _groups(passages) for block in _unwrapped(group)]
    blocks = _standing_once(blocks)
    starts, ends = np.array([[b.start for b in blocks], [b.end for b in blocks]])
    for block in blocks:
        if _may_be_heading(block) and not block.is_standing:
            middle = (block.start + block.end) / 2
            shown = np.flatnonzero((starts <= middle) & (middle <= ends))
            block.is_heading = _is_heading(block, [blocks[n] for n in shown])
    return _with_whole_headings(blocks)


def _is_fleeting(passage: Passage) -> bool:
    """Credits are seen only once as they roll past, but are read surely."""
    is_rolling = not passage.is_still and passage.confidence >= 0.99
    return passage.end - passage.start < _LEAST_SECONDS and not (_is_large(passage) or is_rolling)


def _is_large(passage: Passage) -> bool:
    return passage.line_box.height >= _LEAST_HEADING


def _groups(passages: list[Passage]) -> list[list[Passage]]:
    """Those that appear at once, which then share a start, from the top down and left to right."""
    groups: list[list[Passage]] = []
    for passage in sorted(passages, key=lambda passage: passage.start):
        if not groups or passage.start - groups[-1][0].start > _TOGETHER:
            groups.append([])
        groups[-1].append(replace(passage, start=(groups[-1] or [passage])[0].start))
    return [_in_reading_order(group) for group in groups]


def _in_reading_order(passages: list[Passage]) -> list[Passage]:
    """Recursive XY cut: parts them at the widest gap between columns or rows, and so on."""
    gaps = []
    for near, far in (0, 2), (1, 3):
        ordered = sorted(passages, key=lambda passage: passage.box[near])
        reached = list(itertools.accumulate((passage.box[far] for passage in ordered), max))
        for n in range(1, len(ordered)):
            gap = ordered[n].box[near] - reached[n - 1]
            if near or gap > 0:
                gaps.append((gap, ordered, n))
    if not gaps:
        return passages
    _, ordered, cut = max(gaps, key=lambda gap: gap[0])
    return _in_reading_order(ordered[:cut]) + _in_reading_order(ordered[cut:])


def _unwrapped(group: list[Passage]) -> list[Passage]:
    blocks: list[Passage] = []
    for above, line in zip([None, *group], group, strict=False):
        if above and _runs_on(above.text, line.text) and _is_below(above, line):
            _append(blocks[-1], line)
        else:
            blocks.append(replace(line))
    return blocks


def _runs_on(above: str, below: str) -> bool:
    is_open = len(above.split()) >= 4 and above[-1] not in ".!?:"
    return is_open and below[0].islower() and not _CODE.search(f"{above} {below}")


def _is_below(above: Passage, line: Passage) -> bool:
    """Whether it is set as the next line of a paragraph, in the same type and for the same time."""
    upper, lower = above.line_box, line.box
    indent = min(abs(lower.left - upper.left), abs(_centre(lower) - _centre(upper)))
    return (
        abs(above.end - line.end) <= _TOGETHER
        and 0.7 < lower.height / upper.height < 1.4
        and -0.5 < (lower.top - upper.bottom) / upper.height < 0.4
        and indent < upper.height
        and lower.width < 1.3 * upper.width
    )


def _append(block: Passage, line: Passage) -> None:
    block.text += f" {line.text}"
    block.confidence = min(block.confidence, line.confidence)
    block.box, block.line_box = block.box.joined(line.box), line.box


def _standing_once(blocks: list[Passage]) -> list[Passage]:
    """Marks what stands while other text comes and goes, or keeps coming back in a margin.

    It is kept once. In a margin its digits may change, as those of a slide's number do.
    """
    starts, ends = np.array([[b.start for b in blocks], [b.end for b in blocks]])
    kept, firsts = [], dict[str, list[Passage]]()
    for block in blocks:
        is_marginal, seconds = _is_in_margin(block), block.end - block.start
        key = letters(block.text)
        same = firsts.setdefault("".join(filter(str.isalpha, key)) if is_marginal else key, [])
        if first := next((other for other in same if other.box.overlap(block.box) > 0.6), None):
            first.is_standing = True
            if block.start <= first.end + _TOGETHER:
                first.end = max(first.end, block.end)
            continue
        outlived = np.flatnonzero((starts >= block.start) & (ends < block.end - _TOGETHER))
        block.is_standing = _stands(block, [blocks[n] for n in outlived])
        if block.is_standing or (is_marginal and seconds >= 3):
            same.append(block)
        kept.append(block)
    return kept


def _stands(block: Passage, outlived: list[Passage]) -> bool:
    """`outlived` came and went beside it. So do a heading's bullets, but they are smaller."""
    seconds, height = block.end - block.start, block.line_box.height
    if _is_in_margin(block):
        return seconds >= 10 and bool(outlived)
    if height < _LEAST_TITLE and seconds >= 90 and len(outlived) >= 30:
        return True
    titles = [other for other in outlived if _may_be_heading(other) and other.box.top < 0.25]
    return block.box.top < _MARGIN and sum(t.line_box.height > 0.9 * height for t in titles) >= 2


def _is_in_margin(block: Passage) -> bool:
    """At the top or the bottom, and small or in a corner: neither a heading nor a subtitle."""
    box = block.box
    is_modest = box.right < 0.25 or box.left > 0.75 or not _is_large(block)
    is_at_edge = box.bottom < _MARGIN * (1.5 if box.left > 0.75 else 1) or box.top > 1 - _MARGIN
    return is_modest and is_at_edge and not _may_be_heading(block)


def _may_be_heading(block: Passage) -> bool:
    box = block.line_box
    is_placed = box.left < 0.65 and box.top < 0.7
    has_words = sum(map(str.isalpha, block.text)) >= 2
    return block.is_still and is_placed and has_words and _is_large(block)


def _is_heading(block: Passage, shown: list[Passage]) -> bool:
    """The uppermost line in the tallest type: at the top, or on a card with little else."""
    shown = [other for other in shown if not other.is_standing]
    tallest = max(other.line_box.height for other in shown)
    large = [other for other in shown if other.line_box.height >= 0.8 * tallest]
    is_card = len(shown) <= 5 and block.line_box.height >= _LEAST_TITLE
    return block is min(large, key=lambda other: other.box.top) and (
        block.box.top < 0.25 or is_card
    )


def _with_whole_headings(blocks: list[Passage]) -> list[Passage]:
    """A heading may run on in capitals, where a bullet's second line would not."""
    whole: list[Passage] = []
    for block in blocks:
        above = whole[-1] if whole else None
        is_next = above and above.is_heading and above.start == block.start
        is_as_large = above and block.box.height >= max(0.85 * above.line_box.height, _LEAST_TITLE)
        if above and is_next and is_as_large and _is_below(above, block):
            _append(above, block)
        else:
            whole.append(block)
    return whole


def _centre(box: Box) -> float:
    return (box.left + box.right) / 2
