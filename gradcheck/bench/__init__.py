"""Timing gradcheck's hot loops beside its peers, and users' layers over growing sizes.

`hot_loops` lists the jobs, whose work is in `checking` and `others`, and `test_hot_loops` makes
them pytest-benchmark tests. `growth` chooses the calls of a user's layer. `stopwatch` runs pytest,
`results` holds what was measured, and `comparison` sets that against a saved run.
"""
