"""What each rule does: one module for each script."""
