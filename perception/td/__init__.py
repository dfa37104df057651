"""Traces and kernels of temporal-difference learning, which prediction and control share."""
