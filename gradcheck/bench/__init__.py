"""Timing gradcheck's hot loops beside its peers, and users' layers over growing sizes.

`hot_loops` and `growth` choose the calls, `stopwatch` times them with pytest-benchmark, `results`
holds what was measured, and `comparison` sets that against a saved run.
"""
