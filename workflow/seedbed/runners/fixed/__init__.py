"""`algo: fixed`: a random, scripted or saved policy that is evaluated and trains nothing."""
