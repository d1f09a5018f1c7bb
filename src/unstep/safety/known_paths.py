"""The kinds of place that scoring and the sandbox must agree on. Imports nothing heavy.

Every function returns absolute paths with symlinks resolved, whether or not they exist.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from unstep.config.credentials import credential_paths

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

_PUBLIC_BESIDE_CREDENTIALS = ("known_hosts", "config", "authorized_keys")

# Folders in a project that a build or an install makes again.
REBUILDABLE = frozenset(
    """
    node_modules bower_components .venv venv .tox .nox __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis
    .pixi .eggs target build _build dist .build .next .nuxt .svelte-kit .angular .turbo .nx .parcel-cache .cache
    .gradle .dart_tool .stack-work dist-newstyle .zig-cache zig-out .terraform Pods DerivedData .pnpm-store
    cmake-build-debug cmake-build-release
    """.split()  # noqa: SIM905
)


def home_folder(env: Mapping[str, str]) -> Path:
    named = env.get("USERPROFILE" if sys.platform == "win32" else "HOME", "")
    return Path(os.path.realpath(named if os.path.isabs(named) else os.path.expanduser("~")))


def temporary_folders(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Free to write, except for the home folder, the project and protected folders where they lie inside."""
    return _resolved([*_TEMPORARY.split(), *_named(env, _TEMPORARY_VARIABLES)], home_folder(env))


def package_caches(env: Mapping[str, str]) -> tuple[Path, ...]:
    """What package managers and compilers fill by themselves. A few are files."""
    home = home_folder(env)
    moved = [
        os.path.join(folder, name)
        for variable, names in _CACHES_BELOW_VARIABLES.items()
        for folder in _named(env, variable)
        for name in names.split()
    ]
    return _resolved([*(home / name for name in _CACHES.split()), *_named(env, _CACHE_VARIABLES), *moved], home)


def credential_files(env: Mapping[str, str]) -> tuple[Path, ...]:
    """Files and folders that hold keys, tokens or passwords."""
    return credential_paths(home_folder(env))


def is_public(path: Path) -> bool:
    """Whether a file in a folder of credentials is one of those that hold none."""
    return path.suffix == ".pub" or (path.parent.name == ".ssh" and path.name in _PUBLIC_BESIDE_CREDENTIALS)


def is_rebuildable(relative: str) -> bool:
    """Whether a project-relative path is, or lies in, a cache that a build or an install makes again."""
    return not REBUILDABLE.isdisjoint(relative.replace(os.sep, "/").split("/"))


def _named(env: Mapping[str, str], variables: str) -> list[str]:
    return [env[name] for name in variables.split() if os.path.isabs(env.get(name, ""))]


def _resolved(paths: Iterable[str | Path], home: Path) -> tuple[Path, ...]:
    # A variable that names the home folder or the root must not turn all of it into scratch space.
    real = dict.fromkeys(os.path.realpath(path) for path in paths)
    return tuple(Path(path) for path in real if path != str(home) and path != os.path.dirname(path))
