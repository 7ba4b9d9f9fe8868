"""A GPU that has room for only a few experts, and the 4-bit form in which the host keeps them all.

It is simulated, and keeps what matters about a real one. Work is queued, and runs later. And it
computes with bfloat16 weights, so its results differ from the CPU's in the third digit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from batchlab_reference.engine.model import MLP, Array, Model

LEVELS = np.sinh(np.linspace(-2, 2, 16)) / np.sinh(2)
"""The 16 values that a weight can have, as a share of its matrix's scale."""


class Packed(NamedTuple):
    codes: Array
    """One byte holds two neighbours in a row, the first in its low four bits."""
    scale: float


def pack(matrix: Array) -> Packed:
    scale = float(np.abs(matrix).max())
    codes = np.abs(matrix[..., None] / scale - LEVELS).argmin(-1).astype(np.uint8)
    return Packed(codes[:, 0::2] | codes[:, 1::2] << 4, scale)


def unpack(packed: Packed) -> Array:
    codes = np.stack([packed.codes & 15, packed.codes >> 4], axis=-1)
    return np.asarray(packed.scale * LEVELS[codes].reshape(len(codes), -1), np.float32)


def quantized(model: Model) -> Model:
    """The model with its experts rounded to 4 bits. It is the one to compare an engine with."""
    last = model.layers[-1]
    mlps = [MLP(*(unpack(pack(w)) for w in (mlp.gate, mlp.up, mlp.down))) for mlp in last.mlps]
    return model._replace(layers=[*model.layers[:-1], last._replace(mlps=mlps)])


class Job:
    def __init__(self, slot: int, x: Array) -> None:
        self.slot, self.x = slot, x
        self.result = np.full_like(x, np.nan)


class Device:
    def __init__(self, experts: Sequence[MLP], num_slots: int = 4) -> None:
        self.host = [[pack(w) for w in (mlp.gate, mlp.up, mlp.down)] for mlp in experts]
        """Each expert's gate, up and down matrices, in the host's memory."""
        self.num_slots = num_slots
        self.queue: list[Job] = []
        self.events: list[tuple[str, int]] = []
        """Each upload and prefetch with its expert, and each launch with its number of tokens."""
        self._slots: dict[int, MLP] = {}

    def upload(self, slot: int, expert: int) -> None:
        """Copy an expert into a slot, now. The step waits for it."""
        self.events.append(("upload", expert))
        self._copy(slot, expert)

    def prefetch(self, slot: int, expert: int) -> None:
        """Copy an expert into a slot between two steps, when nobody waits for it."""
        self.events.append(("prefetch", expert))
        self._copy(slot, expert)

    def launch(self, slot: int, x: Array) -> Job:
        """Queue the slot's expert on these rows. The job has its result after `synchronize`."""
        self.events.append(("launch", len(x)))
        self.queue.append(Job(slot, x))
        return self.queue[-1]

    def synchronize(self) -> None:
        for job in self.queue:
            job.result = self._slots[job.slot](job.x)
        self.queue = []

    def _copy(self, slot: int, expert: int) -> None:
        if not 0 <= slot < self.num_slots:
            raise IndexError(f"the device has no slot {slot}")
        bits = (unpack(packed).view(np.uint32) for packed in self.host[expert])
        self._slots[slot] = MLP(*(((b + 0x8000) & 0xFFFF0000).view(np.float32) for b in bits))
