"""Which modules may hold NumPy layers. To search every installed one would take seconds."""

import site
import sysconfig
from collections import defaultdict
from collections.abc import Mapping
from types import ModuleType
from typing import Any

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)


def is_installed(file: Any) -> bool:
    return str(file).startswith(LIBRARY_FOLDERS) or "site-packages" in str(file)


class NumpyUsers:
    """The user's own modules, and those of each installed package that imports NumPy."""

    def __init__(self) -> None:
        self._packages: set[str] = set()
        self._waiting: defaultdict[str, list[Mapping[str, Any]]] = defaultdict(list)

    def admitted_by(self, namespace: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """This one if it counts, with the earlier ones of its package that it makes count."""
        package = str(namespace.get("__name__")).partition(".")[0]
        if package in self._packages or not is_installed(namespace.get("__file__")):
            return [namespace]
        self._waiting[package].append(namespace)
        if not any(
            type(v) is ModuleType and v.__name__ == "numpy" for v in list(namespace.values())
        ):
            return []
        self._packages.add(package)
        return self._waiting.pop(package)
