"""How imports enter the plan."""
