"""An MLP on flat arrays of weights and gradients. Its matrices have a column for each sample."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy import empty, float32  # Python cannot cache a lookup in NumPy's module.

from seedbed.runners.sb3.fast.kernels import mlp as kernels
from seedbed.runners.sb3.fast.kernels.compiling import NO_MATRIX

T = TypeVar("T")
_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros in float32 that start a cache line, where vector instructions are up to twice as fast."""
    memory = np.zeros(_FLOAT_BYTES * math.prod(shape) + _CACHE_LINE_BYTES, np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE_BYTES
    return np.ndarray(shape, np.float32, memory, offset)


class Mlp:
    """Linear layers with Tanh or ReLU between them. One backward pass may follow each forward pass."""

    def __init__(self, widths: list[int], tanh: bool, weights: np.ndarray, grads: np.ndarray) -> None:
        """`widths` has the input's and then each layer's. The arrays have each layer's matrix and then its bias."""
        self.widths = widths
        self._widths = np.array(widths, np.int64)
        self._outputs = widths[-1]
        self._weights = weights
        self._tanh = tanh
        self._grads = grads
        self._hidden_rows = sum(widths[1:-1])
        self._inputs = NO_MATRIX
        self._make_room(1)

    def _make_room(self, samples: int) -> None:
        self._room = samples
        self._tape = aligned_zeros(self._hidden_rows * samples)
        self.scratch = aligned_zeros(max(self.widths[1:-1], default=0) * samples)

    def forward(self, inputs: np.ndarray, outputs: np.ndarray | None = None) -> np.ndarray:
        """The outputs, in a new array unless one is given."""
        samples = inputs.shape[1]
        if samples > self._room:
            self._make_room(samples)
        self._inputs = inputs
        if outputs is None:
            outputs = empty((self._outputs, samples), float32)
        kernels.forward(self._widths, self._weights, self._tanh, inputs, self._tape, outputs)
        return outputs

    def arguments(self, samples: int) -> tuple[np.ndarray, np.ndarray, bool, np.ndarray]:
        """The widths, weights, activation and tape, for a kernel that runs a pass of its own."""
        if samples > self._room:
            self._make_room(samples)
        return self._widths, self._weights, self._tanh, self._tape

    def bind(self, kernel: Callable[..., T], samples: int, *constants: np.ndarray) -> Callable[..., T]:
        """A kernel with this MLP, room for a pass of so many samples, and the constants filled in."""
        scratch = aligned_zeros(sum(self.widths), samples)
        return partial(kernel, self._widths, self._weights, self._tanh, scratch, *constants)

    def latent(self) -> np.ndarray:
        """A view of what the last layer took in the forward pass. The next pass of either kind overwrites it."""
        if not self._hidden_rows:
            return self._inputs
        samples = self._inputs.shape[1]
        return self._tape[: self._hidden_rows * samples].reshape(-1, samples)[-self.widths[-2] :]

    def backward(self, output_grad: np.ndarray, latent_grad: np.ndarray = NO_MATRIX) -> None:
        """Fills the weights' gradients. `latent_grad` is for a loss that also reads `latent`."""
        network = self._widths, self._weights, self._tanh
        kernels.backward(
            *network, self._inputs, self._tape, self.scratch, output_grad, latent_grad, self._grads, NO_MATRIX
        )
