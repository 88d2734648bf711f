"""The smoke test of SB3's runs. `tester.py` leads to the rest."""
