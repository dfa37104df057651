"""Commands for real devices and their emulators: emulate, doctor, calibrate and park."""
