"""Importance sampling over episodes. Arrays are (episodes, steps), padded with ratio 1 and reward 0."""

import numpy as np


def effective_size(weights: np.ndarray) -> float:
    """How many equal samples these are worth."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def products(ratios: np.ndarray) -> np.ndarray:
    """Of each episode's ratios so far. One too large to hold is capped, and then outweighs all others."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(ratios).cumsum(axis=1).clip(max=300))


def importance_sampling(ratios: np.ndarray, rewards: np.ndarray) -> dict[str, float]:
    """Four estimates of the return. The weighted ones are NaN if no episode is one that the policy could have made."""
    weights, returns = products(ratios), rewards.sum(axis=1)
    with np.errstate(invalid="ignore"):
        return {
            "ordinary": float((weights[:, -1] * returns).mean()),
            "weighted": float(weights[:, -1] @ returns / weights[:, -1].sum()),
            "per_decision": float((weights * rewards).sum(axis=1).mean()),
            "weighted_per_decision": float(((weights * rewards).sum(axis=0) / weights.sum(axis=0)).sum()),
        }


def doubly_robust(ratios: np.ndarray, rewards: np.ndarray, q: np.ndarray, v: np.ndarray, weighted: bool) -> float:
    """Jiang and Li 2016; weighted, Thomas and Brunskill 2016. `q` is of the actions taken, and `v` of their states."""
    weights = products(np.column_stack([np.ones(len(ratios)), ratios]))
    weights /= np.maximum(weights.sum(axis=0), 1e-300) if weighted else len(ratios)
    return float((weights[:, 1:] * (rewards - q) + weights[:, :-1] * v).sum())
