"""Package caches that do not exist yet. A confined step cannot create them, since their parents are read-only."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from unstep.safety.known_paths import home_folder, package_caches

# A missing cache is made only if a program that fills it is installed, so the home folder gains no clutter.
_FILLED_BY = {
    ".npm": "npm npx",
    ".yarn": "yarn",
    ".local/share/pnpm": "pnpm",
    ".local/state/pnpm": "pnpm",
    ".bun": "bun",
    ".cargo": "cargo",
    "go": "go",
    ".config/go": "go",
    ".m2": "mvn mvnw",
    ".gradle": "gradle gradlew",
    ".ivy2": "sbt",
    ".sbt": "sbt",
    ".nuget": "dotnet",
    ".local/share/NuGet": "dotnet",
    ".bundle": "bundle",
    ".pub-cache": "dart flutter",
    ".hex": "mix",
    ".cabal": "cabal",
    ".stack": "stack",
    ".conan2": "conan",
    ".conda": "conda mamba",
    ".local/share/uv": "uv",
    ".local/share/virtualenvs": "pipenv",
    ".local/share/virtualenv": "virtualenv tox nox pipenv poetry",
    ".local/share/hatch": "hatch",
    ".julia": "julia",
}
_FILES = (".package-cache", ".package-cache-mutate", ".global-cache")


def needed_caches(caches: Collection[Path], env: Mapping[str, str], root: Path) -> tuple[Path, ...]:
    """Those worth creating: the general one, those that a variable names, and those of installed programs."""
    home = home_folder(env)
    folders = [*env.get("PATH", "").split(os.pathsep), str(root)]
    named = set(caches) - set(package_caches({"HOME": str(home)}))
    installed = [
        home / place
        for place, programs in _FILLED_BY.items()
        if any(os.path.exists(f"{folder}/{program}") for program in programs.split() for folder in folders)
    ]
    parents = tuple(f"{place}/" for place in (home / ".cache", *named, *installed))
    return tuple(cache for cache in caches if f"{cache}/".startswith(parents))


def create_missing(caches: Iterable[Path]) -> None:
    for cache in caches:
        if not os.path.lexists(cache):
            with contextlib.suppress(OSError):  # the program will say so itself, if it needs the cache
                cache.parent.mkdir(parents=True, exist_ok=True)
                if cache.name in _FILES:
                    cache.touch()
                else:
                    cache.mkdir()
