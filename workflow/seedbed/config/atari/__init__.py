"""What Atari's ids, wrappers and preset stand for."""
