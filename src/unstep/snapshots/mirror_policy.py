"""What may go into the user's repository, where it can be pushed, and stays until git prunes it."""

import re
from dataclasses import dataclass

from unstep.core.paths import split

_SECRET_NAME = re.compile(
    r"\.env(?:[._-].*|rc)?|.*\.env|id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|(?:.*[._-])?(?:secrets?|credentials?|token"
    r"|passwords?|api[_-]?keys?)(?:[._-].*)?|.*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfvars|tfstate(?:\..*)?)"
    r"|[._]netrc|\.(?:npmrc|pypirc|pgpass|my\.cnf|htpasswd|s3cfg|boto|dev\.vars|ssh|gnupg|aws|azure|kube|docker)"
    r"|kubeconfig|service[_-]?account.*\.json|\..*_history",
    re.IGNORECASE,
).fullmatch
_SOURCE = re.compile(r".*\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|c|h|cpp|cs|swift|md)").fullmatch
_SECRET_TEXT = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----|AGE-SECRET-KEY-|(?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{30}|github_pat_\w{30}"
    rb"|glpat-[\w-]{20}|\bsk[-_][\w-]{24}|xox[abpr]-[\w-]{20}|AIza[\w-]{35}|\bhf_[A-Za-z]{30}|npm_[A-Za-z0-9]{36}"
    rb"|://[^\s/:@]{1,99}:[^\s/@]{6,99}@"
).search

_SMALL_UNTRACKED, _SMALL_TRACKED = 64 << 10, 256 << 10
_FOR_SMALL = _FOR_LARGE = 4 << 20


def has_secret_name(path: str) -> bool:
    """`token.py` is source code, and is judged by what it holds."""
    name = split(path)[1]
    return bool(_SECRET_NAME(name)) and not _SOURCE(name)


def holds_secret(content: bytes) -> bool:
    return _SECRET_TEXT(content) is not None


@dataclass
class Allowance:
    """The bytes that one session has added. Edits to ordinary tracked files are free."""

    small: int = 0
    large: int = 0

    def take(self, size: int, *, tracked: bool) -> bool:
        if size > (_SMALL_TRACKED if tracked else _SMALL_UNTRACKED):
            fits = self.large + size <= _FOR_LARGE
            self.large += size * fits
        else:
            fits = tracked or self.small + size <= _FOR_SMALL
            self.small += size * (fits and not tracked)
        return fits
