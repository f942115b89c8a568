"""Running users' layers in other processes, so that nothing a layer does can harm the run.

A worker imports one module, then forks once for each layer. So every layer starts from a fresh
import, whatever ran before it, and the import is paid for once.
"""
