"""Devices on a pty, each backed by its PyBullet body. They keep the real ones' bad habits."""
