"""Work on recorded data and in simulation: prediction, replay, training video models, and scoring them."""
