"""Judging a policy from what another one did."""
