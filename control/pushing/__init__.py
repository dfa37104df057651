"""An arm that pushes things about a table: it calibrates itself, plays, and plans towards a goal."""
