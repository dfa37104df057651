"""Action-conditioned video models, and their training. Only `clips` and `files` can be imported without torch."""
