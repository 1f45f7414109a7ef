"""Observations with pictures, as a replay memory keeps them."""

from collections.abc import Sequence

import numpy as np

from pamdp.problem import Picture, plain_columns

HALF_BYTE = 127.5


class Packing:
    """Turns a row of scaled observations into `size` bytes: four for each plain value, one for each pixel."""

    def __init__(self, observation_size: int, pictures: Sequence[Picture]) -> None:
        self._plain = plain_columns(observation_size, pictures)
        self.size = self._plain_bytes = 4 * len(self._plain)
        self._places = []  # of each picture: its columns, and its bytes
        for picture in pictures:
            self._places.append((picture.columns, slice(self.size, self.size + picture.size)))
            self.size += picture.size

    def pack(self, observation: np.ndarray, out: np.ndarray) -> None:
        """Write [N, D] observations to the first `size` bytes of each row of `out`, whatever its dtype."""
        packed = out.view(np.uint8)
        packed[:, : self._plain_bytes].view(np.float32)[:] = observation[:, self._plain]
        for columns, place in self._places:
            packed[:, place] = np.rint((observation[:, columns] + 1) * HALF_BYTE)

    def unpack(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Write the float32 [N, D] observations that `pack` wrote to these rows."""
        packed = rows.view(np.uint8)
        out[:, self._plain] = packed[:, : self._plain_bytes].view(np.float32)
        for columns, place in self._places:
            pixels = np.subtract(packed[:, place], HALF_BYTE, out=out[:, columns], dtype=np.float32)
            pixels /= HALF_BYTE
