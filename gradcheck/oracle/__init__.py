"""The true derivative of a forward along a direction, by three methods."""
