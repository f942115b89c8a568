"""Generated networks, judged by mpmath: the reference's own, and those around a user's layer."""

from gradcheck.verify.families import FAMILIES
from gradcheck.verify.user_layers import audit_in_networks

__all__ = ["FAMILIES", "audit_in_networks"]
