import gymnasium

gymnasium.register("Four-v0", "p.e:Four")
