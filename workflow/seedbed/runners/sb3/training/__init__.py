"""The training loop around SB3's `learn`: evaluations, stop rules, resuming and the result."""
