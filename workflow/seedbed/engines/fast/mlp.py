"""An MLP on flat arrays of weights and gradients. Its matrices have a column for each sample."""

import math

import numpy as np

from seedbed.engines.fast.kernels import mlp as kernels
from seedbed.engines.fast.kernels.compiling import NO_MATRIX, NO_VECTOR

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
        self._shape = np.array(widths, np.int64), weights, tanh
        self._grads = grads
        self._hidden_rows = sum(widths[1:-1])
        self._inputs = NO_MATRIX
        self._make_room(1)

    def _make_room(self, samples: int) -> None:
        self._room = samples
        self._tape = aligned_zeros(self._hidden_rows * samples)
        self._scratch = aligned_zeros(max(self.widths[1:-1], default=0) * samples)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs, in a new array."""
        samples = inputs.shape[1]
        if samples > self._room:
            self._make_room(samples)
        self._inputs = inputs
        outputs = np.empty((self.widths[-1], samples), np.float32)
        kernels.forward(*self._shape, inputs, self._tape, outputs)
        return outputs

    def latent(self) -> np.ndarray:
        """A view of what the last layer took in the forward pass. The next pass of either kind overwrites it."""
        if not self._hidden_rows:
            return self._inputs
        samples = self._inputs.shape[1]
        return self._tape[: self._hidden_rows * samples].reshape(-1, samples)[-self.widths[-2] :]

    def backward(self, output_grad: np.ndarray, latent_grad: np.ndarray = NO_MATRIX) -> None:
        """Fills the weights' gradients. `latent_grad` is for a loss that also reads `latent`."""
        kernels.backward(
            *self._shape, self._inputs, self._tape, self._scratch, output_grad, latent_grad, self._grads, NO_MATRIX
        )

    def input_grad(self, output_grad: np.ndarray, samples: np.ndarray | None = None) -> np.ndarray:
        """The gradient at the inputs, and none for the weights. `output_grad` may be for only some `samples`."""
        if samples is not None:
            kernels.keep_samples(self._tape, self._hidden_rows, self._inputs.shape[1], samples)
        grad = np.empty((self.widths[0], output_grad.shape[1]), np.float32)
        kernels.backward(*self._shape, self._inputs, self._tape, self._scratch, output_grad, NO_MATRIX, NO_VECTOR, grad)
        return grad
