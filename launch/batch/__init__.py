"""Many simulated runs at once, on local processes or on a Ray cluster."""
