"""`engine: fast`: the same algorithms behind SB3's class interface, with less overhead."""
