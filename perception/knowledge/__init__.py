"""Questions that a robot answers about its own future, and alarms for when its answers stop coming true."""
