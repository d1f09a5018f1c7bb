"""What it means to read, write or remove a path, by where the path lies."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from unstep.core.approval import Score
from unstep.core.paths import ancestors
from unstep.safety import known_paths
from unstep.safety.risk.disk import MAX_ENTRIES, Disk, is_pattern, real, within
from unstep.safety.risk.findings import DOWNLOADED, UNKNOWN, Access, Finding, ScoringContext, is_exact, shown
from unstep.system.spelling import folded, folding

_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|full|u?random|tty|std(in|out|err)|fd/.*)$|/proc/self/fd/")
_DISK_DEVICE = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|md\d|dm-|mapper/|loop|k?mem$)|/proc/sysrq-trigger")
_SYSTEM_FOLDER = re.compile(
    r"(/private)?/(bin|boot|dev|etc|home|lib(32|64)?|opt|root|sbin|srv|sys|usr(/(s?bin|lib|lib64|local))?|var(/lib)?"
    r"|Applications|Library|System|Users|Volumes)$"
    r"|[A-Z]:((?i:/Windows(/System32|/SysWOW64)?|/Program Files( \(x86\))?|/ProgramData|/Users))?/?$"
)
_PROCESS_SECRETS = re.compile(r"/proc/[^/]+/environ")  # the agent's own holds the model's key
_AGENT_SETTINGS = (".unstep", ".mcp.json")
_SAVED_KEYS = re.compile(r"key|credential|secret|token|auth", re.I)
_EVERYTHING = re.compile(rf"(/(\.?\*+(\.\*)?|\.\[[!^]\.\]\*|[{UNKNOWN}{DOWNLOADED}]))+$")
_MOST_CAPTURED = 200
_UNDOABLE = Finding(Score.UNDOABLE)


_real_once = lru_cache(16)(real)  # for the folders that a session is built on


class _Places(NamedTuple):
    home: str
    temporary: tuple[str, ...]
    caches: tuple[str, ...]
    environments: tuple[str, ...]
    credentials: tuple[str, ...]


@lru_cache(maxsize=4)
def _places(variables: frozenset[tuple[str, str]]) -> _Places:
    env = dict(variables)
    # Their links are resolved already, and only a volume that folds can list them under other names.
    spelled = real if folding(known_paths.home_folder(env)) else Path.as_posix
    lists = (
        known_paths.temporary_folders(env),
        known_paths.package_caches(env),
        known_paths.tool_environments(env),
        known_paths.credential_files(env),
    )
    return _Places(real(known_paths.home_folder(env)), *(tuple(map(spelled, each)) for each in lists))


class PathRules:
    """Scores reading and changing paths, for one step."""

    def __init__(self, scope: ScoringContext) -> None:
        self.scope = scope
        self.root = _real_once(scope.root)
        self.disk = Disk(self.root, scope.stage)
        self._places = _places(frozenset(scope.env.items()))
        self.home = self._places.home

    def locate(self, path: str, *, follow: bool = True) -> list[str]:
        """The real paths that an absolute path or a glob stands for. A glob stays in the list, first."""
        found = [self.disk.resolve(path, follow=follow)]
        if is_pattern(path) and "**" not in path:
            found += (self.disk.resolve(each, follow=follow) for each in self.disk.matches(path))
        return list(dict.fromkeys(found))

    def reading(self, path: str, *, deep: bool = False) -> Finding | None:
        """`deep` is for programs that read everything below a folder."""
        if within(path, self.root) and not within(self.home, self.root) and not self._is_protected(path):
            return None
        secret = any(within(path, each) for each in self._places.credentials)
        if deep and not secret and path != self.root:
            below = (*self._places.credentials, *filter(self._holds_keys, self._protected))
            secret = any(within(each, path) and self.disk.exists(each) for each in below)
        secret = secret or _PROCESS_SECRETS.match(path) is not None
        if self._is_protected(path):
            secret = _SAVED_KEYS.search(path.rpartition("/")[2]) is not None or (deep and self._holds_keys(path))
        if not secret or known_paths.is_public(self.scope.root / path):
            return None
        return Finding(Score.IRREVERSIBLE, f"reads {self.name(path)}, which holds credentials", _kind("read", path))

    def changing(self, paths: list[str], *, tree: bool = False, verb: str = "writes") -> list[Finding]:
        """`paths` come from `locate`. `tree` means that all below them goes too, as with `rm -r`."""
        findings = [self._changing(path, tree, verb) for path in paths]
        if len(findings) > 1 and findings[0].score == Score.IRREVERSIBLE and not within(paths[0], self.root):
            # A glob outside the project is one finding, which its matches make capturable.
            matched = [each for each in findings[1:] if each.score >= Score.IRREVERSIBLE]
            whole = all(each.outside for each in matched) and len(matched) <= _MOST_CAPTURED
            outside = tuple(path for each in matched for path in each.outside) if whole else ()
            findings = [findings[0]._replace(outside=outside), *(f for f in matched if f.score == Score.CATASTROPHIC)]
        return list(dict.fromkeys(findings))

    def is_free(self, path: str) -> bool:
        """Whether a step may change it without asking."""
        return self._changing(path, False, "").score < Score.IRREVERSIBLE

    def moved_in(self, accesses: Sequence[Access]) -> tuple[str, ...]:
        """The scratch files that a step both reads and removes. Undo would take away the only copy that it left."""
        written = (each.target for each in accesses if each.action == "write")
        read, removed = (
            {each.target.partition("/**/")[0] for each in accesses if each.action == action}
            for action in ("read", "remove")
        )
        if not removed or not any(within(path, self.root) or not self.is_free(path) for path in written):
            return ()
        moved = {path for path in read if not removed.isdisjoint((path, *ancestors(path)))}
        moved |= {path for path in removed if not read.isdisjoint((self.disk.resolve(path), *ancestors(path)))}
        outside = (path for path in moved if not within(path, self.root) and os.path.lexists(path))
        return tuple(sorted(path for path in outside if self.is_free(path)))

    def new_scratch(self, accesses: Sequence[Access]) -> frozenset[str]:
        """The paths in temporary folders at which a step makes something, where there is nothing now."""
        written = {each.target for each in accesses if each.action == "write" and self._temporary_folder(each.target)}
        removed = {each.target for each in accesses if each.action == "remove"}
        outside = (path for path in written if is_exact(path) and not within(path, self.root))
        return frozenset(self._first_made(path) for path in outside if path in removed or not os.path.lexists(path))

    def name(self, path: str) -> str:
        """A path as the user would write it."""
        if within(path, self.root) and path != self.root:
            return shown(path[len(self.root) :].lstrip("/"))
        return shown("~" + path[len(self.home) :] if within(path, self.home) and self.home != "/" else path)

    @cached_property
    def at_risk(self) -> tuple[str, ...]:
        """The uncovered paths that nothing would make again."""
        lost = (each for each in self.scope.uncovered if not known_paths.is_rebuildable(self.scope.root, each))
        return tuple(f"{self.root}/{each.strip('/')}" for each in lost)

    def _changing(self, path: str, tree: bool, verb: str) -> Finding:
        if _HARMLESS_DEVICE.match(path):
            return Finding(Score.READS)
        whole = (_EVERYTHING.sub("", path) or "/") if tree else path
        if loss := self._catastrophe(whole, tree):
            return Finding(Score.CATASTROPHIC, f"{verb} {loss}")
        if within(path, self.root):
            return self._changing_project(path, tree, verb)
        if self._is_scratch(whole, tree):
            return _UNDOABLE
        reason = f"{verb} {self.name(path)}, outside the project"
        capturable = is_exact(path) and not is_pattern(path) and not path.startswith(("/dev/", "/proc/", "/sys/"))
        outside = (os.path.normpath(self._first_made(path)),) if capturable and not within(self.root, path) else ()
        sweeping = within(self.home, path) or within(self.root, path)  # a rule covers all below its path
        kind = "" if sweeping else _kind("write", self._temporary_repository(path) or path)
        return Finding(Score.IRREVERSIBLE, reason, kind, outside=outside)

    def _first_made(self, path: str) -> str:
        """The path, or the highest folder that would be made on the way to it."""
        parent = path.rpartition("/")[0]
        return path if "/" not in parent or os.path.lexists(parent) else self._first_made(parent)

    def _catastrophe(self, path: str, tree: bool) -> str:
        if _DISK_DEVICE.match(path):
            return f"the device {shown(path)}"
        if tree and within(self.home, path):
            return "the whole home folder" if path == self.home else f"everything in {path}"
        if tree and _SYSTEM_FOLDER.match(path):
            return f"the system folder {path}"
        if self._is_protected(path) or (tree and any(within(each, path) for each in self._protected)):
            return "the undo store or the agent's own settings"
        return ""

    def _changing_project(self, path: str, tree: bool, verb: str) -> Finding:
        name = self.name(path)
        if folded(name.partition("/")[0]) in _AGENT_SETTINGS:
            return Finding(Score.IRREVERSIBLE, f"{verb} {name}, which configures the agent", _kind("write", path))
        for lost in self.at_risk:
            if within(path, lost) or (tree and self._reaches(path, lost)):
                reason = f"{verb} {self.name(lost)}, which undo does not cover"
                return Finding(Score.IRREVERSIBLE, reason, _kind("write", path))
        return _UNDOABLE

    def _reaches(self, path: str, lost: str) -> bool:
        """Whether `path`, in which `**` is any depth, names `lost`, a folder above it or something in it."""
        folder, deep, name = path.partition("/**/")
        if not deep:
            return within(lost, _EVERYTHING.sub("", path) if not is_exact(path) else path)
        if not within(lost, folder):
            return False
        names = lost[len(folder) :].split("/")
        for _, folders, files in os.walk(lost):
            names += folders + files
            if len(names) > MAX_ENTRIES:
                return True
        return any(fnmatchcase(each, name) for each in names)

    def _is_scratch(self, path: str, tree: bool) -> bool:
        if tree and within(self.root, path):
            return False
        if any(within(path, real(each)) for each in self.scope.writable):
            return True
        if any(within(path, each) for each in self._places.environments):
            return False
        if any(within(path, each) for each in self._places.caches):
            return not tree and not any(within(path, each) for each in self._places.credentials)
        folder, top = self._temporary_folder(path), path.partition("/**/")[0]
        if not folder or (tree and top == folder):
            return False
        # A home or a project under /tmp is no more disposable for that, and neither are the project's neighbours.
        kept = (self.home, self.root.rpartition("/")[0])
        if any(within(path, each) and within(each, folder) and each != folder for each in kept):
            return False
        below = (
            each for depth in ("/*", "/*/*") if tree and not is_pattern(top) for each in self.disk.matches(top + depth)
        )
        return not self._temporary_repository(path) and not any(map(self._is_somebodys_repository, below))

    def _temporary_folder(self, path: str) -> str:
        return max((each for each in self._places.temporary if within(path, each)), key=len, default="")

    def _temporary_repository(self, path: str) -> str:
        """The repository or worktree in a temporary folder that holds the path."""
        folder = self._temporary_folder(path)
        above = (each for each in (path, *ancestors(path)) if folder and len(each) > len(folder))
        return next((each for each in above if self._is_somebodys_repository(each) and not within(self.root, each)), "")

    def _is_somebodys_repository(self, path: str) -> bool:
        return known_paths.is_repository(path) and not any(within(path, each) for each in self.scope.own_scratch)

    def _is_protected(self, path: str) -> bool:
        return any(within(path, each) for each in self._protected)

    def _holds_keys(self, folder: str) -> bool:
        return any(_SAVED_KEYS.search(name) for name in self.disk.names(folder))

    @cached_property
    def _protected(self) -> tuple[str, ...]:
        return tuple(map(_real_once, self.scope.protected))


def _kind(action: str, path: str) -> str:
    return f"{action}({path})" if is_exact(path) and not is_pattern(path) else ""
