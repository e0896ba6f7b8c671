"""`gemmtune doctor`: whether this machine can tune, and what a bug report needs to say about it."""
