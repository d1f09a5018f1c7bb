import sys

import keyring
import keyring.backend
import keyring.backends.null
import pytest

from unstep.core.errors import ModelError
from unstep.models.keys import forget_key, keys_file, load_key, save_key


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self):
        self.passwords = {}

    def set_password(self, service, user, password):
        self.passwords[service, user] = password

    def get_password(self, service, user):
        return self.passwords.get((service, user))

    def delete_password(self, service, user):
        del self.passwords[service, user]


@pytest.fixture
def use_keyring():
    before = keyring.get_keyring()
    yield keyring.set_keyring
    keyring.set_keyring(before)


def test_a_key_in_the_keyring_is_in_no_file(use_keyring):
    save_key("openai", "older-key")
    use_keyring(MemoryKeyring())
    assert save_key("openai", " the-key\n") == "the system keyring"
    assert load_key("openai").value == "the-key"
    assert "-key" not in keys_file().read_text()


def test_a_forgotten_key_leaves_the_keyring_and_the_others_stay(use_keyring):
    use_keyring(ring := MemoryKeyring())
    save_key("openai", "one")
    save_key("gemini", "two")
    assert forget_key("openai") and not forget_key("openai")
    assert (list(ring.passwords.values()), load_key("openai"), load_key("gemini").value) == (["two"], None, "two")


def test_without_a_keyring_keys_go_to_a_private_file():
    assert save_key("openai", "one") == save_key("gemini", "two") == str(keys_file())
    assert (load_key("openai").value, load_key("gemini").value, load_key("deepseek")) == ("one", "two", None)
    assert sys.platform == "win32" or keys_file().stat().st_mode & 0o777 == 0o600


def test_a_keyring_that_keeps_nothing_does_not_lose_the_key(use_keyring):
    use_keyring(keyring.backends.null.Keyring())
    save_key("openai", "the-key")
    assert load_key("openai").value == "the-key"


def test_a_keyring_that_went_away_is_named(use_keyring):
    missing = keyring.get_keyring()
    use_keyring(MemoryKeyring())
    save_key("openai", "the-key")
    use_keyring(missing)
    with pytest.raises(ModelError, match="Unlock the keyring"):
        load_key("openai")


@pytest.mark.parametrize(("text", "said"), [("{", "damaged"), ("[]", "damaged"), ('{"version": 2}', "newer Unstep")])
def test_a_file_that_cannot_be_read_is_named_and_not_overwritten(text, said):
    save_key("openai", "the-key")
    keys_file().write_text(text)
    with pytest.raises(ModelError, match=said):
        save_key("gemini", "another")
    assert keys_file().read_text() == text
