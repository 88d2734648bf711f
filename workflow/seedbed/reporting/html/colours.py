"""An agent's colour on the page, which has a light and a dark scheme."""

import numpy as np

from seedbed.records import Record

# The relative luminance that has a contrast of 3.5 with the dark scheme's background.
_LEAST_LUMINANCE = 0.16


class PageColour(Record, frozen=True):
    """Each is "#rrggbb". The light scheme has the figures' colour."""

    light: str
    dark: str


def page_colour(colour: str) -> PageColour:
    """For the dark scheme, a dark colour is lightened no more than it must be, so that it stays apart from others."""
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    is_grey = rgb.min() == rgb.max()
    if is_grey and _luminance(rgb) < _LEAST_LUMINANCE:
        rgb = 1 - rgb
    while _luminance(rgb) < _LEAST_LUMINANCE:
        rgb += 0.02 * (1 - rgb)
    return PageColour(colour, "#" + bytes(round(255 * part) for part in rgb).hex())


def _luminance(rgb: np.ndarray) -> float:
    """As WCAG defines it."""
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return float(linear @ [0.2126, 0.7152, 0.0722])
