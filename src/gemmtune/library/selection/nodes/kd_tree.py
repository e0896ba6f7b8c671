"""The search of a grid with UseKdTree, for one batch: the nearest point at or above M and N, then by K."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gemmtune.library.selection.nodes.row_order import loaded_order


class KdTree:
    def __init__(self, keys: Sequence[Sequence[int]]) -> None:
        """`keys` are sorted."""
        self._keys = keys
        cells: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for row, (m, n, batch, _) in enumerate(keys):
            cells[m, n] += [row] * (batch == 1)
        self._cells = list(cells.values())
        self._points = np.array(list(cells), np.int64).reshape(-1, 2)
        ms, ns = self._points.T
        # Upstream notes the largest N from the tree's second level on, and so without its root.
        root = loaded_order(ms.tolist())[len(ms) // 2 :][:1]
        self._largest = np.array([ms.max(initial=0), np.delete(ns, root).max(initial=0)])

    def rows(self, key: Sequence[int], count: int) -> list[int]:
        """One row for each of the nearest points. No other is tried if its solution cannot run."""
        size = np.array(key[:2])
        covers = self._points >= size
        fits = (covers | (size > self._largest)).all(axis=1)
        points = np.flatnonzero(fits if fits.any() else covers[:, 0])
        distances = np.square((self._points[points] - size).astype(np.float32)).sum(axis=1)
        cells = (self._cells[point] for point in points[np.argsort(distances, kind="stable")[:count]])
        return [self._nearest_k(cell, key[3]) for cell in cells if cell]

    def _nearest_k(self, cell: list[int], k: int) -> int:
        """The earlier on a tie."""
        above = min(bisect_left(cell, k, key=lambda row: self._keys[row][3]), len(cell) - 1)
        return min(cell[max(above - 1, 0) : above + 1], key=lambda row: abs(self._keys[row][3] - k))
