"""The kinds of place that scoring and the sandbox must agree on. Imports nothing heavy.

The paths that it gives are absolute, with symlinks resolved, whether or not they exist.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from unstep.config.credentials import credential_paths
from unstep.core.paths import ancestors
from unstep.system.git_folders import pointer_target
from unstep.system.gitignore import IgnoreRules

_TEMPORARY = "/tmp /var/tmp /dev/shm"
_TEMPORARY_VARIABLES = "TMPDIR TEMP TMP"

# Downloads and build products only: no folder here holds settings, keys or programs on the PATH.
_CACHES = """
.cache Library/Caches .npm .yarn/berry .yarn/cache .pnpm-store .local/share/pnpm/store Library/pnpm/store
.local/state/pnpm .bun/install/cache .node-gyp .electron-gyp .expo .cargo/registry .cargo/git .cargo/.package-cache
.cargo/.package-cache-mutate .cargo/.global-cache .rustup/toolchains .rustup/downloads .rustup/tmp
.rustup/update-hashes go/pkg .config/go/telemetry .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper
.gradle/daemon .gradle/native .gradle/jdks .gradle/workers .gradle/.tmp .gradle/notifications .ivy2/cache .sbt/boot
.konan .nuget/packages .local/share/NuGet .composer/cache .bundle/cache .gem/specs .pub-cache .hex/packages
.cabal/packages .cabal/store .stack/pantry .stack/snapshots .conan2/p .ccache .cocoapods/repos .conda/pkgs
.local/share/uv/python .local/share/virtualenvs .local/share/virtualenv .local/share/hatch .julia/packages
.julia/compiled .julia/artifacts .julia/registries .terraform.d/plugin-cache Library/Developer/Xcode/DerivedData
"""
_CACHE_VARIABLES = """
XDG_CACHE_HOME UV_CACHE_DIR PIP_CACHE_DIR POETRY_CACHE_DIR npm_config_cache NPM_CONFIG_CACHE YARN_CACHE_FOLDER
GOCACHE GOMODCACHE CARGO_TARGET_DIR CCACHE_DIR SCCACHE_DIR NUGET_PACKAGES PUB_CACHE COMPOSER_CACHE_DIR DENO_DIR
PLAYWRIGHT_BROWSERS_PATH HF_HUB_CACHE PRE_COMMIT_HOME TF_PLUGIN_CACHE_DIR
"""
_CACHES_BELOW_VARIABLES = {
    "CARGO_HOME": "registry git .package-cache .package-cache-mutate .global-cache",
    "RUSTUP_HOME": "toolchains downloads tmp update-hashes",
    "GOPATH": "pkg",
    "GRADLE_USER_HOME": "caches wrapper daemon native jdks workers .tmp notifications",
}

_MOST_SEARCHED = 2000
_MOST_PROTECTED = 100  # each costs a mount for every command

_PUBLIC_BESIDE_CREDENTIALS = ("known_hosts", "config", "authorized_keys")

# Python environments that tools keep among their caches. What is installed there is the user's choice.
_ENVIRONMENTS = """
.cache/pypoetry/virtualenvs Library/Caches/pypoetry/virtualenvs .local/share/virtualenvs .local/share/hatch/env
"""
_ENVIRONMENTS_BELOW_VARIABLES = {
    "XDG_CACHE_HOME": "pypoetry/virtualenvs",
    "POETRY_CACHE_DIR": "virtualenvs",
    "POETRY_VIRTUALENVS_PATH": ".",
    "WORKON_HOME": ".",
    "HATCH_DATA_DIR": "env",
}

# A tool leaves one of these in a folder that it made and would make again.
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", "meson-private", "conda-meta")
# The folders that a build or an install makes beside each manifest.
_MADE_FROM = {
    "package.json": """node_modules .pnpm-store build dist .next .nuxt .svelte-kit .angular .turbo .nx
        .parcel-cache""",
    "bower.json": "bower_components",
    "pyproject.toml setup.py": "build dist .eggs .tox .nox .pixi .hypothesis",
    "tox.ini": ".tox",
    "noxfile.py": ".nox",
    "pixi.toml": ".pixi",
    "Cargo.toml pom.xml build.sbt project.clj": "target",
    "build.gradle build.gradle.kts settings.gradle settings.gradle.kts": "build .gradle",
    "mix.exs dune-project rebar.config": "_build",
    "Package.swift": ".build",
    "Podfile": "Pods",
    "pubspec.yaml": "build .dart_tool",
    "stack.yaml": ".stack-work",
    "cabal.project": "dist-newstyle",
    "build.zig": ".zig-cache zig-out",
    ".terraform.lock.hcl": ".terraform",
}


def home_folder(env: Mapping[str, str]) -> Path:
    named = env.get("USERPROFILE" if sys.platform == "win32" else "HOME", "")
    return Path(os.path.realpath(named if os.path.isabs(named) else os.path.expanduser("~")))


def is_too_broad(folder: Path, root: Path, env: Mapping[str, str]) -> bool:
    """Whether granting a folder would open up the home folder, or the project's neighbours."""
    return any(each.is_relative_to(folder) for each in (home_folder(env), root.resolve().parent))


def temporary_folders(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Free to write, except for the home folder, the project and protected folders where they lie inside."""
    return _resolved([*_TEMPORARY.split(), *_named(env, _TEMPORARY_VARIABLES)], home_folder(env))


def package_caches(env: Mapping[str, str]) -> tuple[Path, ...]:
    """What package managers and compilers fill by themselves. A few are files."""
    home = home_folder(env)
    moved = _below(env, _CACHES_BELOW_VARIABLES)
    if sys.platform == "darwin":  # clang and Swift keep their modules beside the user's temporary folder
        moved += [str(Path(each).with_name("C")) for each in _named(env, "TMPDIR") if Path(each).name == "T"]
    return _resolved([*(home / name for name in _CACHES.split()), *_named(env, _CACHE_VARIABLES), *moved], home)


def tool_environments(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Where Poetry, Pipenv and Hatch keep environments. These are no caches, though most lie in one."""
    home = home_folder(env)
    moved = _below(env, _ENVIRONMENTS_BELOW_VARIABLES)
    return _resolved([*(home / name for name in _ENVIRONMENTS.split()), *moved], home)


def work_among_scratch(env: Mapping[str, str], root: Path) -> tuple[Path, ...]:
    """The environments, repositories and worktrees that exist now in caches and temporary folders.

    A temporary folder is searched two levels deep. The project's own worktrees are found at any depth.
    """
    temporary = temporary_folders(env)
    environments = [each for folder in tool_environments(env) for each in _folders_in(folder)]
    upper = [each for folder in temporary for each in _folders_in(folder)]
    lower = islice((each for folder in upper for each in _folders_in(folder)), _MOST_SEARCHED)
    nearby = [*_worktrees(root), *_folders_in(root.parent), *upper, *lower]
    repositories = [each for each in nearby if is_repository(each) and any(map(each.is_relative_to, temporary))]
    found = dict.fromkeys(each for each in (*repositories, *environments) if not root.is_relative_to(each))
    return tuple(islice(found, _MOST_PROTECTED))


def is_repository(folder: str | Path) -> bool:
    bare = os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects")
    return bare or os.path.lexists(f"{folder}/.git")


def _folders_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(each.path) for each in islice(entries, _MOST_SEARCHED) if each.is_dir(follow_symlinks=False)]
    return []


def _worktrees(root: Path) -> list[Path]:
    """All those of the project's repository, the main one included."""

    def followed(pointer: Path) -> Path:
        return Path(os.path.realpath(pointer.parent / pointer_target(_content(pointer)).strip()))

    common = followed(followed(root / ".git") / "commondir") if os.path.isfile(root / ".git") else root / ".git"
    return [common.parent, *(followed(each / "gitdir").parent for each in _folders_in(common / "worktrees"))]


def credential_files(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Files and folders that hold keys, tokens or passwords."""
    return credential_paths(home_folder(env))


def is_public(path: Path) -> bool:
    """Whether a file in a folder of credentials is one of those that hold none."""
    return path.suffix == ".pub" or (path.parent.name == ".ssh" and path.name in _PUBLIC_BESIDE_CREDENTIALS)


def is_rebuildable(root: Path, relative: str) -> bool:
    """Whether a path in a project is ignored, and is or lies in a folder that a build or an install makes again."""
    path = relative.replace(os.sep, "/").strip("/")
    made = [folder for folder in (path, *ancestors(path)) if folder and _is_made_by_a_tool(root / folder)]
    if not made:
        return False
    rules = IgnoreRules(lambda name: _content(root / name))

    def ignored(name: str) -> bool:
        # `target/*`, or a `*` in the folder's own .gitignore, ignores all that is in it and not the folder.
        return rules.ignore(f"{name}/any" if os.path.isdir(root / name) else name)

    return ignored(path) and any(map(ignored, made))


def _is_made_by_a_tool(folder: Path) -> bool:
    manifests = (name for names, made in _MADE_FROM.items() if folder.name in made.split() for name in names.split())
    evidence = (*(folder / name for name in _MARKERS), *(folder.parent / name for name in manifests))
    return os.path.isdir(folder) and any(map(os.path.exists, evidence))


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None


def _below(env: Mapping[str, str], names_by_variable: Mapping[str, str]) -> list[str]:
    return [
        os.path.join(folder, name)
        for variable, names in names_by_variable.items()
        for folder in _named(env, variable)
        for name in names.split()
    ]


def _named(env: Mapping[str, str], variables: str) -> list[str]:
    return [env[name] for name in variables.split() if os.path.isabs(env.get(name, ""))]


def _resolved(paths: Iterable[str | Path], home: Path) -> tuple[Path, ...]:
    # A variable that names the home folder or the root must not turn all of it into scratch space.
    real = dict.fromkeys(os.path.realpath(path) for path in paths)
    return tuple(Path(path) for path in real if path != str(home) and path != os.path.dirname(path))
