"""Training video models, and scoring them."""
