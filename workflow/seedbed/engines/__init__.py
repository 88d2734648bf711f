"""The engines that can train an agent in place of SB3's own classes."""
