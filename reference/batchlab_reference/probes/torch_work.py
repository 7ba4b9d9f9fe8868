"""The work that the torch back end times, each piece with a check of its result."""

from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from batchlab_reference.formats.gpu_probe import Operation
from batchlab_reference.probes.sampling import Kernel

PLAIN_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}

_FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_FP4_BLOCK = 16
_SCALE = 0.5


class Matrix(NamedTuple):
    stored: Tensor
    """As the kernel reads it. FP4 is kept as bytes, because torch can do little with that type."""
    values: Tensor
    """The numbers that it stands for, scale included. A 16-bit type holds them exactly."""

    def top(self, rows: int) -> "Matrix":
        return Matrix(self.stored[:rows], self.values[:rows])


def random_matrix(rows: int, width: int, dtype: str, device: torch.device) -> Matrix:
    if dtype == "fp4":
        pairs = torch.randint(256, (rows, width // 2), dtype=torch.uint8, device=device)
        signed = [_SCALE * sign * size for sign in (1, -1) for size in _FP4_MAGNITUDES]
        by_byte = [(low, high) for high in signed for low in signed]
        table = torch.tensor(by_byte, dtype=torch.bfloat16, device=device)
        return Matrix(pairs, table[pairs.int()].flatten(1))
    values = torch.randn(rows, width, dtype=PLAIN_TYPES.get(dtype, torch.bfloat16), device=device)
    if dtype == "fp8":
        stored = values.to(torch.float8_e4m3fn)
        return Matrix(stored, stored.to(torch.bfloat16) * _SCALE)
    return Matrix(values, values)


class Products:
    """Rows times a square weight, which is column-major as in a linear layer."""

    def __init__(self, dtype: str, rows: int, width: int, total: int, device: torch.device) -> None:
        """The weight is copied until it fills `total` bytes, so that no cache holds the next."""
        self._dtype, self._width, self._device = dtype, width, device
        self._inputs = random_matrix(rows, width, dtype, device)
        self._weight = random_matrix(width, width, dtype, device)
        stored = self._weight.stored
        copies = (stored.clone() for _ in range(max(total // stored.nbytes, 1)))
        self._copies = cycle([self._typed(copy).t() for copy in copies])

    def kernel(self, rows: int) -> Kernel:
        inputs, multiply = self._inputs.top(rows), self._multiplier(rows)
        left = self._typed(inputs.stored)

        def run() -> Tensor:
            return multiply(left, next(self._copies))

        def error() -> float:
            # Freivalds' check covers every entry at the cost of three thin products.
            vectors = torch.randn(self._width, 16, device=self._device)
            expected = inputs.values.float() @ (self._weight.values.float().t() @ vectors)
            return distance(run().float() @ vectors, expected)

        return Kernel(
            Operation("matmul", self._dtype, rows, (self._width, self._width)), run, error
        )

    def _typed(self, stored: Tensor) -> Tensor:
        return stored.view(torch.float4_e2m1fn_x2) if self._dtype == "fp4" else stored

    def _multiplier(self, rows: int) -> Callable[[Tensor, Tensor], Tensor]:
        if self._dtype in PLAIN_TYPES:
            return torch.mm
        scales = self._scales(rows), self._scales(self._width)
        # `functional.scaled_mm` runs the same kernels, but only recent releases have it.
        return lambda left, right: torch._scaled_mm(left, right, *scales, out_dtype=torch.bfloat16)

    def _scales(self, rows: int) -> Tensor:
        if self._dtype == "fp8":
            return torch.tensor(_SCALE, device=self._device)
        # NVFP4 has a scale for each block, in padded tiles. Equal scales suit any order of tiles.
        count = _round_up(rows, 128) * _round_up(self._width // _FP4_BLOCK, 4)
        return torch.full((count,), _SCALE, device=self._device).to(torch.float8_e4m3fn)


def copy(work: Operation, device: torch.device) -> Kernel:
    """Within the device, or to it from the host."""
    source = torch.empty(work.size // 8, dtype=torch.int64, device=device).random_()
    target = torch.zeros_like(source)
    if work.variant in ("pinned", "pageable"):
        host = torch.empty(len(source), dtype=torch.int64, pin_memory=work.variant == "pinned")
        origin = host.copy_(source)
    else:
        origin = source
    return Kernel(
        work,
        lambda: target.copy_(origin, non_blocking=True),
        lambda: int(torch.count_nonzero(target != source)) / len(source),
    )


class Steps:
    """A stack of gated feed-forward layers: many short kernels, as in decode, but no attention."""

    def __init__(self, layers: int, width: int, dtype: str, device: torch.device) -> None:
        def weight(rows: int, columns: int) -> Tensor:
            return random_matrix(rows, columns, dtype, device).values * columns**-0.5

        self._dtype, self._device, self._shape = dtype, device, (layers, width)
        self._layers = [(weight(4 * width, width), weight(width, 2 * width)) for _ in range(layers)]

    def kernel(self, variant: str, batch: int) -> Kernel:
        tokens = random_matrix(batch, self._shape[1], self._dtype, self._device).values

        def eager() -> Tensor:
            return _step(tokens, self._layers)

        def error() -> float:
            precise = [(up.float(), down.float()) for up, down in self._layers]
            return distance(run().float(), _step(tokens.float(), precise))

        run = _captured(eager) if variant == "graph" else eager
        return Kernel(Operation("launch", variant, batch, self._shape), run, error)


def distance(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


def _step(state: Tensor, layers: list[tuple[Tensor, Tensor]]) -> Tensor:
    for up, down in layers:
        normed = functional.layer_norm(state, state.shape[1:])
        gate, value = functional.linear(normed, up).chunk(2, dim=1)
        state = state + functional.linear(functional.silu(gate) * value, down)
    return state


def _captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    # Libraries set themselves up on first use, which a capture forbids. Torch's manual has the
    # warm-up run on a side stream.
    side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    # So that only a replay can make the result right.
    result.zero_()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
