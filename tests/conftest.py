import sys
from importlib import import_module


def pytest_collection_finish():
    """Workers fork from this process, and each would else spend a second on these imports."""
    for framework in {"torch", "jax"} & set(sys.modules):
        import_module(f"gradcheck.layers.{framework}")
