"""How searches enter the plan."""
