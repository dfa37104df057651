"""The bus, and the three hosts that run nodes: real time, lockstep and inline."""
