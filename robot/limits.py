"""The largest inputs that Critter accepts. docs/reference.md lists them for users."""

TOML_BYTES = 1 << 20
NODES = 64
ROOM_CORNERS = 2_000
ROOM_METRES = 1_000.0
TABLE_BYTES = 1 << 30
TABLE_COLUMNS = 2_000
WEIGHT_BYTES = 4 << 30
RECORD_BYTES = 1 << 28
FASTEST_PERIOD = 0.001
LARGEST_GAMMA = 0.9999
