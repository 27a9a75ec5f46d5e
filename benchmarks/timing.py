"""Timing contestants in turn."""

import time

import numpy as np
from peers import Work


def run(race: dict[str, Work], n_rounds: int) -> dict[str, list[float]]:
    """Give each contestant's seconds in each round."""
    seconds: dict[str, list[float]] = {name: [] for name in race}
    for turn in range(n_rounds):
        for name in reversed(race) if turn % 2 else race:
            time.sleep(0.3)  # the last contestant's threads spin for a while
            start = time.perf_counter()
            race[name]()
            seconds[name].append(time.perf_counter() - start)
    return seconds


def speeds(seconds: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Give the speeds in each round, as multiples of the first contestant's."""
    reference = np.array(next(iter(seconds.values())))
    return {name: reference / times for name, times in seconds.items()}
