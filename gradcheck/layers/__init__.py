"""The user's code as a `Layer`: one folder for each array library, and wrappers for any layer."""
