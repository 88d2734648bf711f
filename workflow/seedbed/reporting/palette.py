"""Each agent's look, by its place in the experiment."""

# Okabe and Ito's colours without their yellow, which is too faint as a line, then three of Paul Tol's.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#000000", "#882255", "#999933", "#332288"),
)
_DASHES = ("solid", "dashed", "dotted", "dashdot")


def agent_style(index: int) -> tuple[str, str]:
    """Colour and dash. No palette keeps more than ten colours apart, so later agents differ by dash too."""
    return _COLOURS[index % len(_COLOURS)], _DASHES[index // len(_COLOURS) % len(_DASHES)]
