"""How games enter the plan."""
