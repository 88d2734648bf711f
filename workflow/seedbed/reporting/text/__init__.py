"""The answer, the methods and the other sentences."""
