"""Finding what repeats N times in a row of numbers, of which only the kinds are known."""

from typing import NamedTuple

import numpy as np

WIDEST, LONGEST = 512, 10_000  # elements of one entity's block, and of a row that is searched
CERTAIN, POSSIBLE = 1.0, 0.5


class Block(NamedTuple):
    elements: np.ndarray  # [N, F]: a row for each entity
    weight: float  # how well the space shows it


def blocks(kinds: np.ndarray, count: int, leftovers_first: bool = False) -> list[Block]:
    """Cover most of a row with stretches that repeat `count` times. Each is read entity after entity."""
    size = len(kinds)
    if leftovers_first:
        mirrored = blocks(kinds[::-1], count)
        return [Block(size - 1 - elements[::-1, ::-1], weight) for elements, weight in reversed(mirrored)]
    if not count <= size <= LONGEST:
        return []
    widths = np.arange(min(size // count, WIDEST), 0, -1)
    repeats = np.array([_repeats_from(kinds, width, count) for width in widths.tolist()]).T
    covered, taken = np.zeros(size + 1, int), np.zeros(size, int)  # from each element on; its block's width
    for start in reversed(range(size)):
        covered[start] = covered[start + 1]
        if (lengths := widths[repeats[start]] * count).size:
            totals = lengths + covered[start + lengths]
            if totals.max() >= covered[start]:
                covered[start], taken[start] = totals.max(), lengths[totals.argmax()] // count
    found, start = [], 0
    while start < size:
        if width := taken[start]:
            elements = start + np.arange(count * width).reshape(count, width)
            found.append(Block(elements, CERTAIN if _period(kinds[elements[0]]) == width else POSSIBLE))
        start += count * width or 1
    return found


def transposed(elements: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Read a block feature after feature, as far as its kinds allow."""
    count, period = len(elements), _period(kinds[elements[0]])
    return elements.reshape(-1, count, period).swapaxes(0, 1).reshape(count, -1)


def _repeats_from(kinds: np.ndarray, width: int, count: int) -> np.ndarray:
    """Return whether `count` equal stretches of this width begin at each element."""
    faults = np.cumsum(np.append(0, kinds[width:] != kinds[:-width]))
    span = width * (count - 1)
    return np.append(faults[span:] == faults[:-span], np.zeros(width * count - 1, np.bool_))


def _period(kinds: np.ndarray) -> int:
    widths = (width for width in range(1, len(kinds) + 1) if len(kinds) % width == 0)
    return next(width for width in widths if np.array_equal(kinds[width:], kinds[:-width]))
