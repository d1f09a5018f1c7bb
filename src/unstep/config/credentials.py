"""Where well-known programs keep keys, tokens and passwords. Imports nothing heavy."""

import os
import re
from pathlib import Path

KEY_FILE = re.compile(r"\.env(\..*)?|id_(rsa|dsa|ecdsa|ed25519)\w*|.*\.(pem|key|p12|pfx)|\.?credentials(\.\w+)?")
_IN_HOME = """
.ssh .gnupg .aws/credentials .aws/sso .aws/cli/cache .azure .config/gcloud .kube/config .docker/config.json .netrc
_netrc .git-credentials .config/git/credentials .config/gh/hosts.yml .config/glab-cli .config/hub .npmrc .yarnrc.yml
.pypirc .config/pypoetry/auth.toml .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
.gradle/gradle.properties .composer/auth.json .config/composer/auth.json .pgpass .my.cnf .mylogin.cnf .vault-token
.terraformrc .terraform.d/credentials.tfrc.json .pulumi/credentials.json .password-store .config/op .config/sops
.config/rclone .config/doctl .config/containers/auth.json .fly/config.yml .oci .s3cfg .boto .databrickscfg .kaggle
.cache/huggingface/token .huggingface/token .local/share/keyrings Library/Keychains .mozilla/firefox
.config/google-chrome .config/chromium .claude/.credentials.json .codex/auth.json .env
"""
_IN_SYSTEM = "/etc/shadow /etc/gshadow /etc/ssl/private /run/secrets"


def credential_paths(home: Path) -> tuple[Path, ...]:
    """Files and folders, with symlinks resolved, whether or not they exist."""
    paths = [*(home / name for name in _IN_HOME.split()), *map(Path, _IN_SYSTEM.split())]
    return tuple(Path(os.path.realpath(path)) for path in paths)
