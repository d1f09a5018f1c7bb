"""Paths as history names them: relative, with `/` between names, and empty for the root."""

from collections.abc import Container, Iterable, Iterator


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def split(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name


def depth(path: str) -> int:
    return path.count("/") + 1 if path else 0


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, down to the root."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def tidy(path: str) -> str:
    return "/".join(name for name in path.split("/") if name not in ("", "."))


def is_within(path: str, folders: Container[str]) -> bool:
    """Whether `path` is one of `folders`, or lies below one."""
    return path in folders or any(folder in folders for folder in ancestors(path))


class PathSet:
    """Some paths and all that is below them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = {tidy(path) for path in paths}
        self._above = {folder for path in self._paths for folder in ancestors(path)}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def holds(self, path: str) -> bool:
        return bool(self._paths) and is_within(path, self._paths)

    def is_below(self, folder: str) -> bool:
        return folder in self._above

    def names_in(self, folder: str) -> set[str]:
        """The names in a folder that lead to the selection."""
        return {split(path)[1] for path in self._paths | self._above if path and split(path)[0] == folder}
