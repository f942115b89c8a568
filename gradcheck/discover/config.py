"""`[tool.gradcheck]` in pyproject.toml."""

import difflib
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from gradcheck.discover.further import Further
from gradcheck.discover.sources import Source
from gradcheck.errors import UsageError
from gradcheck.layers.numpy.formulas import Pairs
from gradcheck.model.paths import relative
from gradcheck.model.spec import Spec

T = TypeVar("T")

KEYS = ("targets", "exclude", "layers", "order", "jvp", "hand_written", "pairs")
SPEC_OPTIONS = ("rtol", "order", "jvp")  # what a layer's settings may change in its Spec


@dataclass(frozen=True)
class Config:
    """A project's settings. Layers are matched by full name, own name or glob."""

    folder: Path = Path()
    targets: tuple[str, ...] = ()  # ready for `modules`, from any working folder
    exclude: tuple[str, ...] = ()
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by option, by layer
    waivers: Mapping[str, str] = field(default_factory=dict)
    further: Further = field(default_factory=Further)  # for every layer that has them
    hand_written: bool = False  # whether to leave out the layers that have no gradient of their own
    pairs: Pairs = ()

    def spelling(self, source: Source) -> Source:
        """The source, to be searched for the project's own pairs too."""
        return replace(source, pairs=self.pairs)

    def excludes(self, item: Source | str) -> bool:
        """Whether to leave out a module, before it is imported, or a layer by its name."""
        if isinstance(item, str):
            return any(_matches(item, pattern) for pattern in self.exclude)
        path = Path(relative(item.path, self.folder))
        parts = item.label.split(".")
        names = [place.as_posix() for place in (path, *path.parents[:-1])]
        names += [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
        patterns = [Path(pattern).as_posix() for pattern in self.exclude]
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    def apply(self, spec: Spec) -> Spec:
        """The Spec with the options that are configured for its name."""
        options = self._options_for(spec)
        if options.get("jvp") and spec.jvp:  # which may be a function
            del options["jvp"]
        return replace(spec, **options) if options else spec

    def complete(self, spec: Spec) -> tuple[Spec, tuple[str, ...]]:
        """The Spec to audit, and a note on each further derivative that it has to go without."""
        own = self._options_for(spec)
        further = Further(
            1 if "order" in own else self.further.order, self.further.jvp and "jvp" not in own
        )
        return further.added_to(self.apply(spec))

    def asking(self, order: int | None, jvp: bool | None) -> "Config":
        """With the further derivatives that a command line asks for. None changes nothing."""
        jvp = self.further.jvp if jvp is None else jvp
        return replace(self, further=Further(order or self.further.order, jvp))

    def waiver(self, name: str) -> str | None:
        """The reason why this layer's verdict is not to count, if it is waived."""
        return _look_up(self.waivers, name)

    def waived(self, names: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        """Each waiver's pattern, with those of the layers that it matches."""
        return ((key, [name for name in names if _matches(name, key)]) for key in self.waivers)

    def _options_for(self, spec: Spec) -> dict[str, Any]:
        values = {key: _look_up(table, spec.name or "") for key, table in self.options.items()}
        return {key: value for key, value in values.items() if value is not None}


def load_config(start: Path) -> Config:
    """The settings in the nearest pyproject.toml at or above `start`."""
    start = start.resolve()
    candidates = (folder / "pyproject.toml" for folder in (start, *start.parents))
    path = next(filter(os.path.isfile, candidates), None)
    if path is None:
        return Config(start)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return _parse(_table(document.get("tool", {}), "tool").get("gradcheck", {}), path.parent)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    except (OSError, UsageError) as error:
        raise UsageError(f"{path}: {error}") from None


def _parse(settings: Any, folder: Path) -> Config:
    settings = _table(settings, "tool.gradcheck", KEYS)
    layers = {
        name: _layer_settings(entry, f'tool.gradcheck.layers."{name}"')
        for name, entry in _table(settings.get("layers", {}), "tool.gradcheck.layers").items()
    }
    return Config(
        folder,
        tuple(_anchored(target, folder) for target in _strings(settings, "targets")),
        _strings(settings, "exclude"),
        {key: _column(layers, key) for key in SPEC_OPTIONS},
        _column(layers, "waive"),
        _further(settings, "tool.gradcheck"),
        _flag(settings, "hand_written", "tool.gradcheck"),
        _pairs(_table(settings.get("pairs", {}), "tool.gradcheck.pairs")),
    )


def _pairs(table: Mapping[str, Any]) -> Pairs:
    for pair in table.items():
        are_names = all(isinstance(n, str) and n.isidentifier() and n.strip("_") for n in pair)
        if not are_names or pair[0] == pair[1]:
            raise UsageError(
                f"pairs in [tool.gradcheck] has {pair[0]} = {pair[1]!r}. Give the name of a "
                'function and that of its derivative: pairs = { rho = "psi" }.'
            )
    return tuple(table.items())


def _column(layers: Mapping[str, Mapping[str, Any]], key: str) -> dict[str, Any]:
    return {name: entry[key] for name, entry in layers.items() if key in entry}


def _further(settings: Mapping[str, Any], where: str) -> Further:
    order = settings.get("order", 1)
    if type(order) is not int or order not in (1, 2):
        raise UsageError(f"order in [{where}] is {order!r}. Give 1 or 2.")
    return Further(order, _flag(settings, "jvp", where))


def _flag(settings: Mapping[str, Any], key: str, where: str) -> bool:
    if type(value := settings.get(key, False)) is not bool:
        raise UsageError(f"{key} in [{where}] is {value!r}. Give true or false.")
    return value


def _layer_settings(entry: Any, where: str) -> dict[str, Any]:
    settings = _table(entry, where, (*SPEC_OPTIONS, "waive"))
    _further(settings, where)
    rtol, reason = settings.get("rtol", 0), settings.get("waive", "none needed")
    if type(rtol) not in (int, float) or not 0 <= rtol < 1:
        raise UsageError(f"rtol in [{where}] is {rtol!r}. Give a number in [0, 1), such as 1e-6.")
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError(f'waive in [{where}] is {reason!r}. Give the reason: waive = "...".')
    return settings


def _table(value: Any, where: str, keys: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{where} is {value!r}. Make it a table: [{where}].")
    for key in value:
        if keys and key not in keys:
            close = difflib.get_close_matches(key, keys, n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Use {', '.join(keys)}."
            raise UsageError(f"[{where}] has the unknown key {key!r}. {remedy}")
    return value


def _strings(settings: Mapping[str, Any], key: str) -> tuple[str, ...]:
    value = settings.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) and item for item in value):
        raise UsageError(f'{key} in [tool.gradcheck] is {value!r}. Give a list: {key} = ["..."].')
    return tuple(value)


def _anchored(target: str, folder: Path) -> str:
    """Paths are relative to pyproject.toml. Anything else is a dotted module."""
    is_path = os.path.exists(folder / target.partition(":")[0])
    return relative(folder / target) if is_path else target


def _look_up(table: Mapping[str, T], name: str) -> T | None:
    """The entry under the full name, or else the last one that matches."""
    matching = [value for pattern, value in table.items() if _matches(name, pattern)]
    return table.get(name, matching[-1] if matching else None)


def _matches(name: str, pattern: str) -> bool:
    return any(
        spelling == pattern or fnmatchcase(spelling, pattern)
        for spelling in (name, name.partition(":")[2])
    )
