"""What algorithms accept, read from their source so that planning imports no torch."""
