"""The regression gate: a run, judged against the baseline of an earlier one."""
