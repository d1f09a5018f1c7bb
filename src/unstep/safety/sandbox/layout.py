"""Turns a policy into the list of places that can and cannot be written, which each backend then enforces."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from unstep.safety import known_paths
from unstep.safety.sandbox.caches import create_missing, needed_caches
from unstep.safety.sandbox.policy import Policy
from unstep.system.git_folders import git_folders

MOST_UNCOVERED = 500  # each costs a mount for every command

# Real paths, parents first, each with whether it can be written. The deepest entry that holds a path decides.
Layout = dict[str, bool]


class _Surroundings(NamedTuple):
    home: str
    temporary: tuple[str, ...]
    caches: tuple[str, ...]
    needed_caches: tuple[Path, ...]
    credentials: tuple[str, ...]  # those that lie in a cache
    work: tuple[str, ...]  # the user's, in a cache or a temporary folder, as it was at the first command


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def can_write(layout: Layout, path: str) -> bool:
    while path and path not in layout:
        path = path.rpartition("/")[0]
    return layout.get(path or "/", False)


def pinned(layout: Layout) -> list[str]:
    """The writable folders above read-only places, parents first. Renaming one would carry such a place away."""
    folders = set()
    for path in (path for path, writable in layout.items() if not writable):
        while (path := os.path.dirname(path)) not in layout and can_write(layout, path):
            folders.add(path)
    return [] if layout["/"] else sorted(folders, key=len)


def project_folders(root: Path) -> list[str]:
    """The project, and its git directories if they lie outside it."""
    real = os.path.realpath(root)
    return [real, *_outside_git_folders(real)]


def layout_for(policy: Policy, env: Mapping[str, str], *, existing: bool = True, fine: bool = True) -> Layout:
    """With `existing`, for backends that can name only what is there, missing caches are created or left out.

    Without `fine`, uncovered paths in the project and tokens in caches are not singled out.
    """
    root = os.path.realpath(policy.root)
    stage = os.path.realpath(policy.stage) if policy.stage else None
    project = dict.fromkeys(project_folders(policy.root), policy.write_project and stage is None)
    if policy.approved:
        rules = {"/": True, **project}
    else:
        around = _surroundings(frozenset(item for item in env.items() if item[0] != "PWD"), root)
        protected = [os.path.realpath(path) for path in policy.protected]
        if existing:
            create_missing(cache for cache in around.needed_caches if not inside(str(cache), root))
        outside = {
            **dict.fromkeys(around.temporary, True),
            around.home: False,
            **dict.fromkeys(around.caches, True),
            **dict.fromkeys(around.credentials + around.work if fine else (), False),
            **dict.fromkeys(map(os.path.realpath, policy.writable), True),
        }
        rules = {"/": False, **_not_inside(outside, project), **project}
        rules = _not_inside(rules, protected) | dict.fromkeys(protected, False)
        rules |= {path: writable for path, writable in project.items() if path not in protected}
        rules |= dict.fromkeys(_uncovered(policy, root, stage or root) if fine else (), False)
    if not policy.write_project and not stage:  # git runs the LFS filter even for `git status`
        rules |= {os.path.join(folder, ".git/lfs" if folder == root else "lfs"): True for folder in project}
    if stage:
        rules[stage] = policy.write_project
    return _simplified(tuple(rule for rule in rules.items() if not existing or os.access(rule[0], os.F_OK)))


@functools.lru_cache(maxsize=4)
def _surroundings(variables: frozenset[tuple[str, str]], root: str) -> _Surroundings:
    env = dict(variables)
    found = known_paths.package_caches(env)
    caches = tuple(map(str, found))
    below = tuple(f"{cache}/" for cache in caches)
    return _Surroundings(
        home=str(known_paths.home_folder(env)),
        temporary=tuple(map(str, known_paths.temporary_folders(env))),
        caches=caches,
        needed_caches=needed_caches(found, env, Path(root)),
        credentials=tuple(path for path in map(str, known_paths.credential_files(env)) if path.startswith(below)),
        work=tuple(map(str, known_paths.work_among_scratch(env, Path(root)))),
    )


def _not_inside(rules: Layout, folders: Iterable[str]) -> Layout:
    prefixes = tuple(folder.rstrip("/") + "/" for folder in folders)
    return {path: writable for path, writable in rules.items() if not f"{path}/".startswith(prefixes)}


@functools.lru_cache(maxsize=4)
def _simplified(rules: tuple[tuple[str, bool], ...]) -> Layout:
    """Parents first, without the entries that change nothing."""
    layout: Layout = {}
    for path, writable in sorted(rules, key=lambda rule: len(rule[0])):
        if path == "/" or can_write(layout, path) != writable:
            layout[path] = writable
    return layout


def _uncovered(policy: Policy, root: str, tree: str) -> list[str]:
    """The paths in `tree` (the project, or its stage) that undo could not bring back and no build would."""
    names = []
    for path in map(policy.root.joinpath, policy.read_only):
        base = policy.root if path.is_relative_to(policy.root) else Path(root)
        if path.is_relative_to(base) and not known_paths.is_rebuildable(base, name := str(path.relative_to(base))):
            names.append(name)
    names.sort(key=lambda name: name.count("/"))
    paths = (os.path.normpath(os.path.join(tree, name)) for name in names[:MOST_UNCOVERED])
    return [path for path in paths if os.path.realpath(path) == path]


def _outside_git_folders(root: str) -> list[str]:
    """Those of a linked worktree or a submodule."""
    plain = os.path.isdir(git := os.path.join(root, ".git")) and not os.path.islink(git)
    found = None if plain else git_folders(root)
    genuine = found if found and os.path.isfile(f"{found.own}/HEAD") else ()
    return [folder for folder in genuine if not inside(folder, root)]
