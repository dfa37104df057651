"""Devices: what each real robot senses and accepts. Simulated bodies share these specs."""
