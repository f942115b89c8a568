"""NumPy code, whose backward gradcheck must call itself, in whatever convention it follows."""
