"""An MLP's forward and backward passes in NumPy. Batches are laid out as (features, samples)."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_CACHE_LINE_BYTES = 64
_FLOAT_BYTES = 4
# Collecting and updating alternate between a few batch sizes.
_BATCH_SIZES_KEPT = 4
_ONE = np.ones((), np.float32)  # NumPy would convert a Python number at every call.


class Layer(NamedTuple):
    """A linear layer's arrays. One that does not learn needs no gradients."""

    weight: np.ndarray
    bias: np.ndarray
    weight_grad: np.ndarray = np.empty(0)
    bias_grad: np.ndarray = np.empty(0)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros in float32 that start a cache line, where vector instructions are up to twice as fast."""
    memory = np.zeros(_FLOAT_BYTES * math.prod(shape) + _CACHE_LINE_BYTES, np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE_BYTES
    return np.ndarray(shape, np.float32, memory, offset)


@lru_cache(maxsize=16)
def _ones(count: int) -> np.ndarray:
    return np.ones(count, np.float32)


class Mlp:
    """An actor or a critic: linear layers with Tanh or ReLU between them."""

    def __init__(self, layers: list[Layer], tanh: bool) -> None:
        self.layers = layers
        self.tanh = tanh
        self.output_size = len(layers[-1].bias)
        # Each layer's product and its bias as a column, looked up once and not at every step.
        *self._hidden, self._head = [(layer.weight.dot, layer.bias[:, None]) for layer in layers]
        # Each layer's input in the last `forward`.
        self._inputs: list[np.ndarray] = []
        # Each of these gives, for a batch size, an array for each hidden layer, and the same ones every time.
        self._activations = lru_cache(_BATCH_SIZES_KEPT)(self._allocate)
        self._activation_grads = lru_cache(_BATCH_SIZES_KEPT)(self._allocate)
        self._zeros = lru_cache(_BATCH_SIZES_KEPT)(self._allocate)

    def _allocate(self, samples: int) -> list[np.ndarray]:
        return [aligned_zeros(len(bias), samples) for _, bias in self._hidden]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """Computes the output, and keeps what `backward` needs."""
        samples = x.shape[1]
        activations = self._activations(samples)
        self._inputs = [x, *activations]
        for index, (product, bias) in enumerate(self._hidden):
            x = product(x, activations[index])
            x += bias
            if self.tanh:
                np.tanh(x, x)
            else:
                np.maximum(x, self._zeros(samples)[index], out=x)  # Against a scalar it is three times as slow.
        product, bias = self._head
        x = product(x)
        x += bias
        return x

    def backward(self, grad: np.ndarray) -> None:
        """Fills the layers' gradients from the loss's gradient at the output. It uses up what `forward` kept."""
        samples = grad.shape[1]
        ones = _ones(samples)
        activation_grads = self._activation_grads(samples)
        for index in reversed(range(len(self.layers))):
            layer = self.layers[index]
            x = self._inputs[index]
            grad.dot(x.T, layer.weight_grad)
            grad.dot(ones, layer.bias_grad)
            if index > 0:
                grad = layer.weight.T.dot(grad, activation_grads[index - 1])
                self._back_through_activation(grad, x)

    def input_grad(self, samples: np.ndarray) -> np.ndarray:
        """The gradient of a single output by the last `forward`'s input, for the samples with these indices."""
        grad = np.ones((1, len(samples)), np.float32)
        for index in reversed(range(len(self.layers))):
            grad = self.layers[index].weight.T.dot(grad)
            if index > 0:
                self._back_through_activation(grad, self._inputs[index].take(samples, axis=1))
        return grad

    def _back_through_activation(self, grad: np.ndarray, activation: np.ndarray) -> None:
        """Multiplies `grad` by the activation's derivative, in place. Tanh's overwrites `activation`."""
        if self.tanh:
            np.square(activation, activation)
            grad *= np.subtract(_ONE, activation, activation)
        else:
            grad *= activation > 0
