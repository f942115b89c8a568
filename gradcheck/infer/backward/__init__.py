"""Working out how to call a NumPy backward, and where it leaves each gradient."""
