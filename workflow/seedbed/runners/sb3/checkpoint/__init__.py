"""What a checkpoint holds, when one is written, and how training goes on from it."""
