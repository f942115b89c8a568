"""Layers made of other layers, so that the engine needs to judge only real gradients."""
