"""Experts that do not all fit on the GPU.

The GPU's slots hold those that were used most of late. An expert that is not there is uploaded if
many tokens want it. For a few tokens, the CPU lane computes it where it lies, which is quicker.
"""

from collections.abc import Sequence

import numpy as np

from batchlab_reference.engine.experts import route
from batchlab_reference.engine.model import MLP, Array, Expert
from batchlab_reference.solutions.repair.scripts.device import LEVELS, Device

LANE_TOKENS = 2
PAIRS = np.array([(LEVELS[byte % 16], LEVELS[byte // 16]) for byte in range(256)], np.float32)


class OffloadedExperts:
    """Stands in for `experts.mix`."""

    def __init__(self, device: Device, lane: bool = True) -> None:
        self.device, self.lane_tokens = device, LANE_TOKENS if lane else 0
        self.slot_of: dict[int, int] = {}
        self.incoming: dict[int, int] = {}
        self.heat = np.zeros(len(device.host))

    def __call__(self, x: Array, router: Array, experts: Sequence[Expert], top_k: int) -> Array:
        groups = route(x, router, top_k)
        self.heat *= 0.7
        self.heat[list(groups)] += 1
        few = {expert for expert, (rows, _) in groups.items() if len(rows) <= self.lane_tokens}
        self.land_prefetch()
        on_lane = [expert for expert in groups if expert in few and expert not in self.slot_of]
        on_gpu = [expert for expert in groups if expert in self.slot_of]
        on_gpu += [expert for expert in groups if expert not in few and expert not in self.slot_of]

        jobs = [self.device.launch(self.slot(expert), x[groups[expert][0]]) for expert in on_gpu]
        results = [(expert, self.lane(expert, x[groups[expert][0]])) for expert in on_lane]
        self.device.synchronize()
        results += [(expert, job.result) for expert, job in zip(on_gpu, jobs, strict=True)]
        self.start_prefetch()

        out = np.zeros_like(x)
        for expert, result in results:
            rows, weights = groups[expert]
            out[rows] += weights * result
        return out

    def slot(self, expert: int) -> int:
        """Where the expert is on the GPU. It is uploaded if need be."""
        if expert not in self.slot_of:
            slot = self.vacate()
            if any(job.slot == slot for job in self.device.queue):
                self.device.synchronize()
            self.device.upload(slot, expert)
            self.slot_of[expert] = slot
        return self.slot_of[expert]

    def vacate(self) -> int:
        if len(self.slot_of) < self.device.num_slots:
            return len(self.slot_of)
        return self.slot_of.pop(min(self.slot_of, key=lambda expert: self.heat[expert]))

    def lane(self, expert: int, x: Array) -> Array:
        packed = self.device.host[expert]
        return MLP(*(scale * PAIRS[codes].reshape(len(codes), -1) for codes, scale in packed))(x)

    def start_prefetch(self) -> None:
        hottest = np.argsort(-self.heat, kind="stable")[: self.device.num_slots]
        if absent := [int(expert) for expert in hottest if expert not in self.slot_of]:
            self.incoming = {absent[0]: self.vacate()}
            self.device.prefetch(self.incoming[absent[0]], absent[0])

    def land_prefetch(self) -> None:
        self.slot_of |= self.incoming
        self.incoming = {}
