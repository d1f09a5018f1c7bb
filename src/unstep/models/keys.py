"""Keys from the environment, the system keyring, or a file that only the user can read."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from unstep.core.errors import ModelError
from unstep.models.providers import CLOUDS, PROVIDERS, Provider, Providers
from unstep.system.files import write_atomically
from unstep.system.folders import config_folder, make_private
from unstep.system.locks import Lock

_VERSION = 1
_SERVICE = "unstep"
_PASTE_DEBRIS = " \t\r\n\"'\u00a0\u200b\ufeff"


@dataclass(frozen=True)
class Key:
    """An API key, and where it came from."""

    value: str = field(repr=False)
    source: str  # where the user would go to change it
    saved: bool = False


def clean_key(text: str, source: str = "what you entered") -> str:
    """A key without the quotes and spaces that come with pasting it. Refuses one that no header can hold."""
    key = text.strip(_PASTE_DEBRIS)
    if found := re.search(r"[^\x20-\x7e]", key):
        raise ModelError(
            f"The key in {source} has a character that no key has, at position {found.start() + 1}.",
            hint="Copy the key again.",
        )
    return key


def key_in_variable(name: str) -> Key | None:
    value = clean_key(os.environ.get(name, ""), name)
    return Key(value, name) if value else None


def find_key(provider: Provider) -> Key | None:
    for name in provider.key_variables:
        if key := key_in_variable(name):
            return key
    return load_key(key_name(provider))


def key_name(provider: Provider) -> str:
    """What its key is saved as. Two projects may give one name to different servers, which must not share a key."""
    return provider.id if provider.id in PROVIDERS else f"{provider.id} {provider.address}"


def has_saved_key(name: str) -> bool:
    return name in _read_file()


def providers_with_keys(providers: Providers = PROVIDERS) -> list[Provider]:
    """Those with a key variable or command come before those with a saved key. Never opens the keyring."""
    candidates = [provider for provider in providers.values() if provider.built_in not in CLOUDS]
    exported = [
        provider
        for provider in candidates
        if provider.key_command or any(os.environ.get(name, "").strip(_PASTE_DEBRIS) for name in provider.key_variables)
    ]
    saved = _read_file()
    return exported + [provider for provider in candidates if key_name(provider) in saved and provider not in exported]


def keys_file() -> Path:
    return config_folder() / "keys.json"


def save_key(name: str, text: str) -> str:
    """Keep a key for later sessions, and say where. The keyring may block on a password prompt."""
    key = clean_key(text)
    if not key:
        raise ModelError("The key is empty, so nothing was saved.", hint="Paste the whole key.")
    with _changing() as saved:
        in_keyring = _write_keyring(name, key)
        saved[name] = None if in_keyring else key
    return "the system keyring" if in_keyring else str(keys_file())


def forget_key(name: str) -> bool:
    """Says whether there was one."""
    if not has_saved_key(name):
        return False
    with _changing() as saved:
        if saved.pop(name, "") is None:
            _erase_from_keyring(name)
    return True


def load_key(name: str) -> Key | None:
    saved = _read_file()
    if name not in saved:
        return None
    text = saved[name]
    source = str(keys_file()) if text else "the system keyring"
    value = clean_key(text or _read_keyring(name), source)
    return Key(value, source, saved=True) if value else None


def _read_file() -> dict[str, str | None]:
    """A null stands for a key in the keyring, which is slow to open and so is asked only when it has one."""
    path = keys_file()
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > _VERSION:
            raise ModelError(f"{path} was written by a newer Unstep.", hint="Upgrade Unstep.")
        return {name: None if key is None else str(key) for name, key in stored["keys"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.", hint="Fix its permissions.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ModelError(f"{path} is damaged.", hint="Delete it, and enter your key again.") from None


@contextmanager
def _changing() -> Iterator[dict[str, str | None]]:
    path = keys_file()
    try:
        with Lock(make_private(path.parent) / ".keys.lock"):  # each session renews its MCP tokens by itself
            keys = _read_file()
            yield keys
            write_atomically(path, json.dumps({"version": _VERSION, "keys": keys}, indent=2).encode())
        path.chmod(0o600)
    except OSError as error:
        raise ModelError(
            f"Cannot save the key in {path}: {error.strerror}.", hint="Set the provider's key variable instead."
        ) from None


def _write_keyring(name: str, key: str) -> bool:
    import keyring

    with suppress(Exception):  # each backend raises errors of its own
        keyring.set_password(_SERVICE, name, key)
        return keyring.get_password(_SERVICE, name) == key  # the null backend accepts a key and keeps nothing
    return False


def _read_keyring(name: str) -> str:
    import keyring

    try:
        return keyring.get_password(_SERVICE, name) or ""
    except Exception as error:
        raise ModelError(
            f"Cannot read the {name} key from the system keyring ({type(error).__name__}).",
            hint="Unlock the keyring, or set the provider's key variable.",
        ) from None


def _erase_from_keyring(name: str) -> None:
    import keyring.errors

    try:
        with suppress(keyring.errors.PasswordDeleteError):  # it is gone already
            keyring.delete_password(_SERVICE, name)
    except Exception as error:
        raise ModelError(
            f"Cannot remove the {name} key from the system keyring ({type(error).__name__}).",
            hint="Unlock the keyring.",
        ) from None
