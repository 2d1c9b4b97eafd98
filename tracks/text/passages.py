"""Turns the log of readings into passages: each piece of text once, for as long as it stays.

`link` follows each line through the log. `laid_out` drops what is fleeting, joins wrapped lines,
and tells headings from logos.
"""

import bisect
import difflib
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tracks.text.code import Listing
from tracks.text.lines import (
    CODE,
    CROWDED_LINES,
    LASTING_SECONDS,
    Box,
    Line,
    Reading,
    is_window,
)
from tracks.words import letters

_HIDDEN_SECONDS = 3.0  # Text may be covered this long, and still be the same passage afterwards.
_TOGETHER_SECONDS = 0.75  # Lines this close in time appeared at once: it is just over one sample.
_MIN_SECONDS = 1.5  # Small print that goes sooner is a tooltip, or was caught while it scrolled.
_WORD_SECONDS = 1.0  # Captions that come word by word grow at least this often.
_LABEL_SECONDS = 30.0  # In a window, what stands this long while other text goes is a label.
_MAX_LABEL_WORDS = 5  # Of a button, a file's name or a tab. Sentences have more.
_MAX_ADDED_LINES = 2  # At once, as a command and its answer. More are a panel that opened.
_MAX_LOGOS = 5  # More lines than this that stand together are a window's labels.
_SURE_CONFIDENCE = 0.98  # Readings this confident differ only where the text does.
# Shares of the picture's height.
_MIN_HEADING_HEIGHT = 0.045  # Of a line that may be a heading at the top. Body text is smaller.
_MIN_TITLE_HEIGHT = 0.06  # Of one that may be a title anywhere.
_MARGIN = 0.12  # At the top and the bottom, where logos and footers stand.
_TOOL_BARS = 0.15  # At the top of a window: its title, its tabs and its path.
_MIN_SUBTITLE_WIDTH = 0.08  # Of the width. A menu's entry may be centred by chance.
_SENTENCE_END = re.compile("[.!?\u3002\uff01\uff1f]$")


@dataclass
class Passage:
    """A line, or several that belong together.

    Attributes:
        is_standing: It is a logo, a footer or a window's label.
        is_window: It is one label, or all the labels, of a program's window.
        line_box: That of its last line, whose height is the size of its type.
        latest: The line as it was last read.
    """

    start: float
    end: float
    text: str
    confidence: float
    box: Box
    is_still: bool = True
    is_heading: bool = False
    is_standing: bool = False
    is_window: bool = False
    latest: Line | None = None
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
        hidden = [
            (time, passage) for time, passage in hidden if reading.time - time <= _HIDDEN_SECONDS
        ]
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
                passages.append(_new_passage(line, candidates))
            shown[count] = continued or passages[-1]
            shown[count].end, shown[count].latest = reading.time, line
            count += 1
    return passages


def _new_passage(line: Line, gone: list[Passage]) -> Passage:
    """Returns a passage that starts no sooner than the text which it replaces ends."""
    start = max(
        [line.start, *(other.end for other in gone if other.box.shares_place_with(line.box))]
    )
    return Passage(start, start, line.text, line.confidence, line.box, line.is_still)


def _continued(line: Line, candidates: list[Passage]) -> Passage | None:
    """Returns the passage that `line` is another reading of, if there is one."""
    text = letters(line.text)
    candidates = [passage for passage in candidates if not _is_next_sentence(line, passage)]
    nearest_first = sorted(candidates, key=lambda passage: -passage.box.overlap(line.box))
    same = (p for p in nearest_first if letters(p.text) == text and _same_size(p.box, line.box))
    return next(same, None) or next((p for p in nearest_first if _is_variant(line, p)), None)


def _is_variant(line: Line, passage: Passage) -> bool:
    """Whether it is more or less of the passage's text in the same place, or a misreading of it."""
    text, other = letters(line.text), letters(passage.text)
    numbers = {_digits(text), _digits(other)} - {""}
    if len(numbers) > 1 or not _same_size(line.box, passage.box):
        return False
    is_in_place = line.box.shares_place_with(passage.box)
    if is_in_place and (text.startswith(other) or text in other):
        is_replaced = _is_retitled(line, passage) or _is_recentred(line, passage)
        return line.start <= passage.end + _HIDDEN_SECONDS and not is_replaced
    is_doubtful = min(line.confidence, passage.confidence) < _SURE_CONFIDENCE
    if not is_doubtful or not (is_in_place or len(text) >= 12):
        return False
    return difflib.SequenceMatcher(None, text, other).ratio() >= 0.85


def _is_next_sentence(line: Line, passage: Passage) -> bool:
    """Whether both are whole sentences, and the one ends otherwise than the other does."""
    texts = line.text, passage.text
    if not all(map(_SENTENCE_END.search, texts)):
        return False
    shorter, longer = sorted(map(letters, texts), key=len)
    if shorter == longer:
        return line.text[-1] != passage.text[-1]
    return shorter in longer and len(line.text.split()) != len(passage.text.split())


def _is_recentred(line: Line, passage: Passage) -> bool:
    """Whether both its ends have moved, as a new subtitle's do. Typing or covering moves one."""
    before = passage.latest
    if not before or line.start - before.start <= _WORD_SECONDS:
        return False
    moves = abs(line.box.left - before.box.left), abs(line.box.right - before.box.right)
    letter = line.box.width / len(line.text)
    return min(moves) > max(0.7 * letter, max(moves) / 2)


def _is_retitled(line: Line, passage: Passage) -> bool:
    """Whether it is a new title, as "Results" after "Results so far". Titles are not typed."""
    return line.box.height >= _MIN_TITLE_HEIGHT and passage.end - passage.start > _HIDDEN_SECONDS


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


def laid_out(passages: list[Passage], code: Sequence[Listing] = ()) -> list[Passage]:
    """The passages in reading order, with wrapped lines joined, and logos and headings marked.

    Those that lie within `code` are left out.
    """
    passages = [passage for passage in _without_menus(passages) if not _is_fleeting(passage)]
    in_code = set[str]().union(*(listing.texts for listing in code))
    passages = [
        passage
        for passage in passages
        if (_may_be_overlay(passage) or not _is_within(passage, code))
        and (_is_large(passage) or letters(passage.text) not in in_code)
    ]
    blocks = [block for group in _groups(passages) for block in _unwrapped(group)]
    blocks = _standing_once(blocks)
    starts, ends = np.array([[b.start for b in blocks], [b.end for b in blocks]])
    for block in blocks:
        if _may_be_heading(block) and not block.is_standing:
            middle = (block.start + block.end) / 2
            shown = np.flatnonzero((starts <= middle) & (middle <= ends))
            block.is_heading = _is_heading(block, [blocks[n] for n in shown])
    return _with_labels_joined(_with_whole_headings(blocks))


def _without_menus(passages: list[Passage]) -> list[Passage]:
    """Drops what comes and goes in a program's window, and marks the window's own labels."""
    starts, ends = np.array([[p.start for p in passages], [p.end for p in passages]])
    is_code = np.array([bool(CODE.search(p.text)) for p in passages], bool)
    is_in_window = np.zeros(len(passages), bool)  # It goes, and a crowd of other lines stays.
    for n, passage in enumerate(passages):
        around = (starts <= passage.start) & (ends > passage.end + _TOGETHER_SECONDS)
        near = (starts < passage.end + LASTING_SECONDS) & (ends > passage.start - LASTING_SECONDS)
        is_crowded = is_window(around.sum(), (near & is_code).sum())
        is_in_window[n] = is_crowded and not _may_be_overlay(passage)
    is_menu = is_in_window & (ends - starts < LASTING_SECONDS)
    kept, earlier = [], set[str]()
    for passage in itertools.compress(passages, ~is_menu):
        # Labels come with their window. What is added to it is its work, as a command is.
        together = np.abs(starts - passage.start) <= _TOGETHER_SECONDS
        is_added = together.sum() <= _MAX_ADDED_LINES and letters(passage.text) not in earlier
        earlier.add(letters(passage.text))
        stands = passage.end - passage.start >= _LABEL_SECONDS or together.sum() >= CROWDED_LINES
        is_label = _may_be_label(passage, bool(stands and not is_added)) and bool(
            (is_in_window & (starts < passage.end) & (ends > passage.start)).any()
        )
        kept.append(replace(passage, is_standing=is_label, is_window=is_label))
    return kept


def _may_be_label(passage: Passage, is_fixture: bool) -> bool:
    """Whether it is in a margin, or is a small fixture and not a document's sentence."""
    is_in_bars = _is_in_margin(passage) or passage.box.bottom < _TOOL_BARS
    if is_in_bars and not _may_be_overlay(passage):
        return True
    is_short = len(passage.text.split()) <= _MAX_LABEL_WORDS
    is_small = passage.box.height < _MIN_TITLE_HEIGHT
    return is_short and is_small and is_fixture


def _is_within(passage: Passage, code: Sequence[Listing]) -> bool:
    """Whether it lies in a pane of code, or is code that was shown for a moment beside one."""
    first = bisect.bisect(code, passage.start - LASTING_SECONDS, key=lambda listing: listing.time)
    last = bisect.bisect_left(code, passage.end, key=lambda listing: listing.time)
    near = [one for one in code[max(0, first - 1) : last] if passage.start < one.end]
    is_scrap = passage.end - passage.start < LASTING_SECONDS and bool(CODE.search(passage.text))
    return any(is_scrap or passage.box.shares_place_with(listing.box) for listing in near)


def _may_be_overlay(passage: Passage) -> bool:
    """Whether it is set as a title, or as a subtitle, that was put over the picture."""
    box = passage.box
    is_subtitle = box.top > 1 - 2 * _MARGIN and abs(_centre(box) - 0.5) < 0.02
    is_subtitle &= box.width > _MIN_SUBTITLE_WIDTH
    return passage.confidence >= _SURE_CONFIDENCE and (
        is_subtitle or box.height >= _MIN_TITLE_HEIGHT
    )


def _is_fleeting(passage: Passage) -> bool:
    """Whether it is small print that went at once. Credits do too, but are read surely."""
    is_rolling = not passage.is_still and passage.confidence >= 0.99
    return passage.end - passage.start < _MIN_SECONDS and not (_is_large(passage) or is_rolling)


def _is_large(passage: Passage) -> bool:
    return passage.line_box.height >= _MIN_HEADING_HEIGHT


def _groups(passages: list[Passage]) -> list[list[Passage]]:
    """Groups those that appear at once, in reading order, and gives each group one start."""
    groups: list[list[Passage]] = []
    for passage in sorted(passages, key=lambda passage: passage.start):
        if not groups or passage.start - groups[-1][0].start > _TOGETHER_SECONDS:
            groups.append([])
        groups[-1].append(replace(passage, start=(groups[-1] or [passage])[0].start))
    return [_in_reading_order(group) for group in groups]


def _in_reading_order(passages: list[Passage]) -> list[Passage]:
    """Recursive XY cut: splits them at the widest gap between columns or rows, and so on."""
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
    return is_open and below[0].islower() and not any(map(CODE.search, (above, below)))


def _is_below(above: Passage, line: Passage) -> bool:
    """Whether it is set as the next line of a paragraph, in the same type and for the same time."""
    upper, lower = above.line_box, line.box
    indent = min(abs(lower.left - upper.left), abs(_centre(lower) - _centre(upper)))
    return (
        abs(above.end - line.end) <= _TOGETHER_SECONDS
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
        if first := next((other for other in same if other.box.shares_place_with(block.box)), None):
            first.is_standing = True
            if block.start <= first.end + _TOGETHER_SECONDS:
                first.end = max(first.end, block.end)
            continue
        outlived = np.flatnonzero((starts >= block.start) & (ends < block.end - _TOGETHER_SECONDS))
        block.is_standing |= _stands(block, [blocks[n] for n in outlived])
        if block.is_standing or (is_marginal and seconds >= 3):
            same.append(block)
        kept.append(block)
    return kept


def _stands(block: Passage, outlived: list[Passage]) -> bool:
    """Whether it is a logo or a footer, given the passages that came and went beside it.

    A heading outlives its bullets too, but they are smaller than it is.
    """
    seconds, height = block.end - block.start, block.line_box.height
    if _is_in_margin(block):
        return seconds >= 10 and bool(outlived)
    if height < _MIN_TITLE_HEIGHT and seconds >= 90 and len(outlived) >= 30:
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
    is_in_window = any(other.is_window for other in shown)
    heights = [other.line_box.height for other in shown]
    shown = [other for other in shown if not other.is_standing]
    tallest = max(other.line_box.height for other in shown)
    large = [other for other in shown if other.line_box.height >= 0.8 * tallest]
    if len(heights) >= CROWDED_LINES and block.line_box.height < 1.5 * np.median(heights):
        return False  # A window's lines are all of one size, give or take the detector's error.
    is_card = len(shown) <= 5 and not is_in_window and block.line_box.height >= _MIN_TITLE_HEIGHT
    return block is min(large, key=lambda other: other.box.top) and (
        block.box.top < 0.25 or is_card
    )


def _with_whole_headings(blocks: list[Passage]) -> list[Passage]:
    """Joins a heading's second line to it, even one that begins with a capital."""
    whole: list[Passage] = []
    for block in blocks:
        above = whole[-1] if whole else None
        is_next = above and above.is_heading and above.start == block.start
        is_as_large = above and block.box.height >= max(
            0.85 * above.line_box.height, _MIN_TITLE_HEIGHT
        )
        if above and is_next and is_as_large and _is_below(above, block):
            _append(above, block)
        else:
            whole.append(block)
    return whole


def _with_labels_joined(blocks: list[Passage]) -> list[Passage]:
    """Makes one passage of a window's labels, where many stand from the same moment."""
    joined = []
    for _, together in itertools.groupby(blocks, lambda block: block.start):
        group = list(together)
        labels = [block for block in group if block.is_standing]
        if len(labels) > _MAX_LOGOS:
            first, *others = labels
            for other in others:
                _append(first, other)
            first.end, first.is_window = max(label.end for label in labels), True
            group = [*(block for block in group if not block.is_standing), first]
        joined += group
    return joined


def _centre(box: Box) -> float:
    return (box.left + box.right) / 2
