"""The verdict on one example."""
