"""An MLP's forward and backward passes in NumPy. Batches are laid out as (features, samples)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_CACHE_LINE_BYTES = 64
_ONE = np.ones((), np.float32)  # NumPy would convert a Python number at every call.


class Layer(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    weight_grad: np.ndarray = np.empty(0)
    bias_grad: np.ndarray = np.empty(0)


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Vector instructions are up to twice as fast on an array that starts a cache line."""
    memory = np.zeros(4 * rows * columns + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray((rows, columns), np.float32, memory, -memory.ctypes.data % _CACHE_LINE_BYTES)


@lru_cache(maxsize=16)
def _ones(count: int) -> np.ndarray:
    return np.ones(count, np.float32)


class Tower:
    """An actor or a critic: linear layers with Tanh or ReLU between them."""

    def __init__(self, layers: list[Layer], tanh: bool) -> None:
        self.layers, self.tanh = layers, tanh
        *self.hidden, self.head = [(layer.weight.dot, layer.bias[:, None]) for layer in layers]
        self.inputs: list[np.ndarray] = []
        # Room for the hidden layers, by batch size: collecting and updating alternate between a few.
        self.room, self.spare = (lru_cache(maxsize=4)(self._allocate) for _ in range(2))
        self.zeros = lru_cache(maxsize=4)(self._allocate)

    def _allocate(self, samples: int) -> list[np.ndarray]:
        return [aligned_zeros(len(bias), samples) for _, bias in self.hidden]

    def forward(self, x: np.ndarray) -> np.ndarray:
        room = self.room(x.shape[1])
        self.inputs = [x, *room]
        for index, (product, bias) in enumerate(self.hidden):
            x = product(x, room[index])
            x += bias
            if self.tanh:
                np.tanh(x, x)
            else:
                np.maximum(x, self.zeros(x.shape[1])[index], out=x)  # Against a scalar it is three times as slow.
        product, bias = self.head
        x = product(x)
        x += bias
        return x

    def backward(self, grad: np.ndarray) -> None:
        """Takes the loss's gradient at the last `forward`'s output, and uses up what that call kept."""
        ones, spare = _ones(grad.shape[1]), self.spare(grad.shape[1])
        for index in reversed(range(len(self.layers))):
            x, layer = self.inputs[index], self.layers[index]
            grad.dot(x.T, layer.weight_grad)
            grad.dot(ones, layer.bias_grad)
            if index:
                grad = self._through_activation(layer.weight.T.dot(grad, spare[index - 1]), x)

    def slopes(self, samples: np.ndarray) -> np.ndarray:
        """The gradient of a single output by the last `forward`'s input, for some of its samples."""
        grad = np.ones((1, len(samples)), np.float32)
        for layer, x in zip(self.layers[:0:-1], self.inputs[:0:-1], strict=True):
            grad = self._through_activation(layer.weight.T.dot(grad), x.take(samples, axis=1))
        return self.layers[0].weight.T.dot(grad)

    def _through_activation(self, grad: np.ndarray, output: np.ndarray) -> np.ndarray:
        grad *= np.subtract(_ONE, np.square(output, output), output) if self.tanh else output > 0
        return grad
