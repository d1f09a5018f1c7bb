"""From a model's name and a base URL to a provider, an address and the one key that may go there."""

import difflib
import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from unstep.core.errors import ModelError, NoModel
from unstep.core.text import one_line
from unstep.models.keys import Key, find_key, key_in_variable, providers_with_keys
from unstep.models.providers import CUSTOM, HOSTED, LOCAL, PROVIDERS, Provider, split_name

GENERAL_KEY = "UNSTEP_API_KEY"

_ROUTE = re.compile(r"/(chat/completions|messages|responses|models)$")


@dataclass(frozen=True)
class Endpoint:
    """Where a model is, and the key for it."""

    provider: Provider
    model: str
    base_url: str
    key: Key | None = None

    @property
    def name(self) -> str:
        return self.name_of(self.model)

    def name_of(self, model: str) -> str:
        """What the user would type to get this model of this server."""
        if self.provider is CUSTOM and model and not split_name(model)[0]:
            return model
        return f"{self.provider.id}/{model}" if model else self.provider.id

    @property
    def official(self) -> bool:
        return _host(self.base_url) == _host(self.provider.base_url) and self.provider.hosted

    @property
    def address(self) -> str:
        """The base URL, without a password or a query that may hold one."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @property
    def title(self) -> str:
        """The server, as the subject of a sentence."""
        if self.official or self.provider is LOCAL:
            return self.provider.title
        return f"{'The server' if self.provider.hosted else self.provider.title} at {self.address}"

    @property
    def secrets(self) -> tuple[str, ...]:
        values = (self.key.value if self.key else "", unquote(urlsplit(self.base_url).password or ""))
        return tuple(value for value in values if value)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            for form in (secret, quote(secret, safe="")):
                # A placeholder such as "x" or "test" would match inside ordinary words.
                pattern = re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)"
                text = re.sub(pattern, "[key]", text)
        return text


def resolve(name: str | None, base_url: str | None, *, general_key: bool = True) -> Endpoint:
    """`general_key` says whether UNSTEP_API_KEY may be meant for this server."""
    base_url = (base_url or "").strip()
    provider, model = _choose((name or "").strip(), base_url)
    if provider is LOCAL:
        return Endpoint(LOCAL, model, "")  # its address and key come with its server
    if provider is CUSTOM and not base_url:
        raise ModelError("A custom model needs its server's address.", hint="Give --base-url or UNSTEP_BASE_URL.")
    home = home_url(provider)
    address = normal_url(base_url, provider) if base_url else home
    key = key_in_variable(GENERAL_KEY) if general_key and (base_url or _general_key_fits(provider)) else None
    if not key and provider.hosted and (_host(address) == _host(home) or is_loopback(address)):
        key = find_key(provider)
    endpoint = Endpoint(provider, model or provider.default_model, address, key)
    if endpoint.official and not address.startswith("https:"):
        raise ModelError(f"{endpoint.address} would carry the key unencrypted.", hint="Start the base URL with https.")
    if endpoint.official and not key:
        raise NoModel(
            f"There is no key for {provider.title}.",
            hint=f"Set {provider.key_variables[0]}; you can make a key at {provider.key_page}.",
        )
    return endpoint


def qualified(name: str, current: Provider) -> str:
    """A name typed in mid-session, with its provider: the current one, unless the name points to another."""
    if split_name(name)[0]:
        return name
    if name.lower().endswith(".gguf") and current is not CUSTOM:
        return f"{LOCAL.id}/{name}"
    return f"{(current if current is CUSTOM else _maker(name) or current).id}/{name}"


def is_loopback(url: str) -> bool:
    host = _host(url)
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def normal_url(text: str, provider: Provider) -> str:
    """A base URL as people paste it (no scheme, no /v1, a whole route), as one that routes can follow."""
    try:
        url = urlsplit(text if "://" in text else f"{_likely_scheme(text)}://{text}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"\s", text)
        valid = valid and text.isprintable()
    except ValueError:
        valid = False
    if not valid:
        shown = one_line(re.sub(r"[^/]*@|\?.*", "", text), 80)
        raise ModelError(f"The base URL {shown} is not a web address.", hint="Write it like http://localhost:8080/v1.")
    path = _ROUTE.sub("", url.path.rstrip("/"))
    if not path and provider.hosted and url.hostname == _host(provider.base_url):
        path = urlsplit(provider.base_url).path
    elif not path or (provider.protocol == "messages" and not path.endswith("/v1")):
        path += "/v1"
    return url._replace(path=path, fragment="").geturl()


def _likely_scheme(text: str) -> str:
    url = urlsplit(f"//{text}")
    return "http" if url.port not in (None, 443) or is_loopback(f"//{text}") else "https"


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def home_url(provider: Provider) -> str:
    """Where the provider's own key belongs: its usual address, unless its own variable names another."""
    named = os.environ.get(provider.address_variable, "").strip() if provider.address_variable else ""
    if not named:
        return provider.base_url
    if not provider.hosted and not re.search(r"/|:\d+$", named):  # OLLAMA_HOST is often a bare host
        named += f":{urlsplit(provider.base_url).port}"
    return normal_url(named, provider)


def _general_key_fits(provider: Provider) -> bool:
    """UNSTEP_API_KEY belongs to the server that the other two variables name, if they name one."""
    if os.environ.get("UNSTEP_BASE_URL"):
        return False
    return split_name(os.environ.get("UNSTEP_MODEL", ""))[0] in (None, provider)


def _choose(name: str, base_url: str) -> tuple[Provider, str]:
    named, model = split_name(name)
    if named is LOCAL:
        return LOCAL, model
    if base_url:
        host = _host(normal_url(base_url, CUSTOM))
        owner = next((provider for provider in HOSTED if _host(provider.base_url) == host), None)
        if owner and named not in (owner, CUSTOM) and not _speaks_messages(named, base_url):
            return owner, name  # at OpenRouter, "anthropic/…" is one of its own names
        return named or CUSTOM, model
    if named:
        return named, model
    if not name:
        return _first_with_key(), ""
    if name.lower().endswith(".gguf"):
        return LOCAL, name
    if maker := _maker(name):
        return maker, name
    raise _no_provider(name)


def _maker(name: str) -> Provider | None:
    """Whose model a bare name such as claude-sonnet-5 is. Names with a tag or an owner are someone's copy."""
    return next((p for p in HOSTED if name.startswith(p.families) and not re.search("[/:]", name)), None)


def _speaks_messages(named: Provider | None, base_url: str) -> bool:
    """Some providers offer the Messages protocol under a path of that name."""
    return named is not None and named.protocol == "messages" and "/anthropic" in base_url


def _first_with_key() -> Provider:
    if found := providers_with_keys():
        return found[0]
    variables = ", ".join(provider.key_variables[0] for provider in HOSTED)
    raise NoModel(
        "No model is set up.", hint=f"Run `agent` to choose one, give --model PROVIDER/NAME, or set one of {variables}."
    )


def _no_provider(name: str) -> ModelError:
    head, slash, rest = name.partition("/")
    near = difflib.get_close_matches(head.lower(), PROVIDERS, n=1, cutoff=0.7)
    hint = (
        f"Did you mean {near[0]}{slash}{one_line(rest, 80)}?"
        if near
        else f"Write it as PROVIDER/NAME ({', '.join(p for p in PROVIDERS if p != CUSTOM.id)}), or give --base-url."
    )
    return ModelError(f"The model {one_line(name, 80)} names no known provider.", hint=hint)
