"""Finding the files that a data set names, even after it has moved to another machine."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from pydarknet.support.diagnostics import Place, Report, refusal
from pydarknet.support.filetypes import IMAGE_SUFFIXES, suffix_of
from pydarknet.support.reading import is_file, walk
from pydarknet.support.text import quoted

_SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLIT_WORDS |= dict.fromkeys(("val", "valid", "validation"), "valid")


def split_in(name: str) -> str | None:
    """The split that a name such as `val2017`, `obj_Train_data` or `instances_test.json` speaks of."""
    return next((_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS), None)


def split_called(word: str) -> str | None:
    """The split that one word alone names: `Validation`, but not `val_ratio`."""
    return _SPLIT_WORDS.get(word.lower())


def files_under(folder: Path) -> list[Path]:
    """Sorted. Unlike a source of `detect`, a data set is followed through links."""
    found = (path for each in walk(folder) for path in each.iterdir() if not path.name.startswith("."))
    return sorted(filter(is_file, found), key=lambda path: path.parts)


def is_image(path: Path) -> bool:
    return suffix_of(path.name) in IMAGE_SUFFIXES


class Relocator:
    """Looks for a path as Darknet does, then under each of `homes`, and then by ever shorter tails of it."""

    def __init__(self, homes: Sequence[Path], place: Place, report: Report) -> None:
        self._homes = [*dict.fromkeys(homes)]
        self._place = place
        self._report = report
        self._has_told = False

    def find(self, name: str, exists: Callable[[Path], bool] = is_file, from_here: bool = True) -> Path | None:
        """`from_here` is whether a relative path may start from the working folder."""
        portable = Path(name.replace("\\", "/"))
        given = [Path(name), portable] * from_here + [home / portable for home in self._homes]
        if found := next(filter(exists, given), None):
            return found
        parts = [part for part in portable.parts if part not in ("..", portable.anchor)]
        tails = (home.joinpath(*parts[start:]) for start in range(len(parts)) for home in self._homes)
        found = next(filter(exists, tails), None) or self._by_name(parts)
        if (
            found
            and not self._has_told
            and portable.as_posix().removeprefix("../") != "/".join(found.parts[-len(parts) :])
        ):
            self._has_told = True
            message = f"its paths are out of date, and were followed by their ends: '{quoted(name)}' is {found}."
            self._report.warn(self._place, "moved-paths", message)
        return found

    def images(self, names: Iterable[str], from_here: bool = True) -> list[Path]:
        """One that is missing keeps its name, and is reported when it is read. If most are, the list is wrong."""
        found = [(name, self.find(name, from_here=from_here)) for name in names]
        missing = [name for name, path in found if path is None]
        if 2 * len(missing) > len(found):
            message = f"{len(missing)} of its {len(found)} images were not found, such as '{quoted(missing[0])}'."
            raise refusal(self._place, "no-images", f"{message} Fix the paths.")
        return [path or self._homes[0] / name for name, path in found]

    def _by_name(self, parts: Sequence[str]) -> Path | None:
        """The only file of that name below home; among several, the only one in the same folder or split."""
        named = self._index.get(unquote(parts[-1]).lower(), []) if parts else []
        in_same_folder = [path for path in named if path.parts[-2:-1] == tuple(parts[-2:-1])]
        split = split_in(Path(self._place.file).name)
        in_same_split = [path for path in named if split and split in map(split_in, path.parts[-3:-1])]
        return next((paths[0] for paths in (named, in_same_folder, in_same_split) if len(paths) == 1), None)

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in files_under(self._homes[0]):
            index[path.name.lower()].append(path)
        return index
