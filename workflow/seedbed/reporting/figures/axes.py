"""Small jobs on one panel: rows and ticks."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter


def label_rows(axes: Axes, labels: list[str], visible: bool = True) -> None:
    """Lays out a row for each label on the y axis, from the top down.

    :param visible: whether the labels are written. A panel beside another needs none.
    """
    if visible:
        axes.set_yticks(range(len(labels)), labels)
    else:
        axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def offsets(count: int, half_width: float) -> np.ndarray:
    """Even offsets strictly within `half_width` of 0, which keep equal values from hiding each other."""
    return np.linspace(-half_width, half_width, count + 2)[1:-1]


def short_number(value: float, _position: int | None = None) -> str:
    """Such as 20k or 1.5M."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{suffix}".replace("-", "−")
    return f"{value:g}".replace("-", "−")


def short_ticks(axes: Axes) -> None:
    """Writes the x ticks as 20k or 1.5M."""
    axes.xaxis.set_major_formatter(FuncFormatter(short_number))
