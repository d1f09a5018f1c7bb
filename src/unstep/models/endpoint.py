"""From a model's name and a base URL to a provider, an address and the one key that may go there."""

import difflib
import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

from unstep.core.errors import ModelError, NoModel
from unstep.core.text import one_line
from unstep.models.clouds import cloud_at, route_to
from unstep.models.credentials import Credentials, KeyCommand
from unstep.models.headers import extra_headers, header_secrets
from unstep.models.keys import Key, find_key, key_in_variable, providers_with_keys
from unstep.models.providers import (
    AZURE,
    CLOUDS,
    CUSTOM,
    HOSTED,
    LOCAL,
    PRESETS,
    PROVIDERS,
    Provider,
    Providers,
    split_name,
)
from unstep.system.network import is_loopback

GENERAL_KEY = "UNSTEP_API_KEY"

_ROUTE = re.compile(r"/(chat/completions|messages|responses|models)$")


@dataclass(frozen=True)
class Endpoint:
    """Where a model is, and the key for it."""

    provider: Provider
    model: str
    base_url: str
    key: Key | None = None
    credentials: Credentials | None = None  # in place of a key
    headers: dict[str, str] = field(default_factory=dict, repr=False)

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
        fetched = self.credentials.secrets if self.credentials else ()
        return tuple(filter(None, (*values, *fetched, *header_secrets(self.provider, self.headers))))

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            for form in (secret, quote(secret, safe="")):
                # A placeholder such as "x" or "test" would match inside ordinary words.
                pattern = re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)"
                text = re.sub(pattern, "[key]", text)
        return text


def resolve(
    name: str | None, base_url: str | None, providers: Providers = PROVIDERS, *, general_key: bool = True
) -> Endpoint:
    """`general_key` says whether UNSTEP_API_KEY may be meant for this server."""
    base_url = (base_url or "").strip()
    provider, model = _choose((name or "").strip(), base_url, providers)
    model = model or provider.default_model or next(iter(dict(provider.models)), "")
    if provider is LOCAL:
        return Endpoint(LOCAL, model, "")  # its address and key come with its server
    home = home_url(provider)
    address = normal_url(base_url, provider) if base_url else home
    if provider.built_in in CLOUDS:
        return _in_cloud(provider, model, address, general_key and bool(base_url))
    if not address:
        raise _no_address(provider)
    general_key = general_key and bool(base_url or _general_key_fits(provider, providers))
    # Its own key and headers go only to its own host, or to a proxy on this machine.
    if _host(address) == _host(home) or is_loopback(address):
        return _at_home(provider, model, address, general_key)
    return _checked(Endpoint(provider, model, address, key_in_variable(GENERAL_KEY) if general_key else None))


def takes_key(provider: Provider) -> bool:
    """Whether a key may be saved for it."""
    users_own = provider.built_in is CUSTOM and bool(provider.address)
    return (users_own or bool(provider.key_variables)) and not provider.key_command


def _at_home(provider: Provider, model: str, address: str, general_key: bool) -> Endpoint:
    endpoint = Endpoint(provider, model, address, None, _key_command(provider), extra_headers(provider))
    if endpoint.credentials:
        return _checked(endpoint)
    has_key_env = provider.key_variables != provider.built_in.key_variables
    key = key_in_variable(GENERAL_KEY) if general_key and not has_key_env else None
    if not key and takes_key(provider):
        key = find_key(provider)
    return _checked(replace(endpoint, key=key), needs_key=has_key_env)


def _in_cloud(provider: Provider, model: str, address: str, general_key: bool) -> Endpoint:
    key = None if provider.key_command else (general_key and key_in_variable(GENERAL_KEY)) or find_key(provider)
    base_url, protocol, credentials = route_to(provider, model, address, has_key=bool(key or provider.key_command))
    provider = provider._replace(protocol=protocol, base_url=base_url)
    credentials = credentials or _key_command(provider)
    return _checked(Endpoint(provider, model, base_url, key, credentials, extra_headers(provider)))


def _key_command(provider: Provider) -> KeyCommand | None:
    command = provider.key_command
    return KeyCommand(command, as_api_key=provider.protocol == "messages") if command else None


def _checked(endpoint: Endpoint, *, needs_key: bool = False) -> Endpoint:
    provider = endpoint.provider
    if endpoint.official and not endpoint.base_url.startswith("https:") and not is_loopback(endpoint.base_url):
        raise ModelError(f"{endpoint.address} would carry the key unencrypted.", hint="Start the base URL with https.")
    if (endpoint.official or needs_key) and not (endpoint.key or endpoint.credentials):
        page = f"; you can make a key at {provider.key_page}" if endpoint.official else ""
        hint = f"Set {provider.key_variables[0]}, or run /login{page}."
        raise NoModel(f"There is no key for {provider.title}.", hint=hint)
    return endpoint


def _no_address(provider: Provider) -> ModelError:
    if provider is CUSTOM:
        return ModelError("A custom model needs its server's address.", hint="Give --base-url or UNSTEP_BASE_URL.")
    return ModelError(f"The provider {provider.id} has no address.", hint=f"Add base_url to [providers.{provider.id}].")


def qualified(name: str, current: Provider, providers: Providers = PROVIDERS) -> str:
    """A name typed in mid-session, with its provider: the current one, unless the name points to another."""
    if split_name(name, providers)[0]:
        return name
    if current.built_in in (CUSTOM, *CLOUDS):  # these serve anyone's models
        return f"{current.id}/{name}"
    return f"{(LOCAL if name.lower().endswith('.gguf') else _maker(name) or current).id}/{name}"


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
    usual = urlsplit(provider.base_url)
    if provider.hosted and url.hostname == usual.hostname and usual.path.startswith(f"{path}/"):
        path = usual.path
    elif cloud_at(url.hostname or "") is AZURE and path in ("", "/openai"):
        path = "/openai/v1"
    elif not path or (provider.protocol == "messages" and not path.endswith("/v1")):
        path += "/v1"
    return url._replace(path=path, fragment="").geturl()


def _likely_scheme(text: str) -> str:
    url = urlsplit(f"//{text}")
    return "http" if url.port not in (None, 443) or is_loopback(f"//{text}") else "https"


def _host(url: str) -> str:
    return urlsplit(url).hostname or ""


def home_url(provider: Provider) -> str:
    """Where the provider's own key belongs: its usual address, unless the settings or its variable name another."""
    if provider.address:
        return normal_url(provider.address, provider)
    named = os.environ.get(provider.address_variable, "").strip() if provider.address_variable else ""
    if not named:
        return provider.base_url
    if not provider.hosted and not re.search(r"/|:\d+$", named):  # OLLAMA_HOST is often a bare host
        named += f":{urlsplit(provider.base_url).port}"
    return normal_url(named, provider)


def _general_key_fits(provider: Provider, providers: Providers) -> bool:
    """UNSTEP_API_KEY belongs to the server that the other two variables name, if they name one."""
    if os.environ.get("UNSTEP_BASE_URL"):
        return False
    named = split_name(os.environ.get("UNSTEP_MODEL", ""), providers)[0]
    return named == provider or (named is None and not provider.address)


def _choose(name: str, base_url: str, providers: Providers) -> tuple[Provider, str]:
    named, model = split_name(name, providers)
    if named is LOCAL:
        return LOCAL, model
    if base_url:
        return _choose_at(base_url, name, providers)
    if named:
        return named, model
    if not name:
        return _first_with_key(providers), ""
    if name.lower().endswith(".gguf"):
        return LOCAL, name
    if maker := _maker(name):
        return providers[maker.id], name
    raise _no_provider(name, providers)


def _choose_at(base_url: str, name: str, providers: Providers) -> tuple[Provider, str]:
    named, model = split_name(name, providers)
    host = _host(normal_url(base_url, CUSTOM))
    owner = next((each for each in HOSTED if _host(each.base_url) == host), None)
    if named and named.built_in in (*PRESETS, *CLOUDS) and named.built_in not in (owner, cloud_at(host)):
        named, model = None, name  # a gateway's own name for a model, and no reason to hand it that provider's key
    if owner is None or (named and (owner in PRESETS or named.built_in in (owner, CUSTOM))):
        return named or CUSTOM, model
    if named and _speaks_messages(named, base_url):
        return named, model
    return providers[owner.id], name  # at OpenRouter, "anthropic/…" is one of its own names


def _maker(name: str) -> Provider | None:
    """Whose model a bare name such as claude-sonnet-5 is. Names with a tag or an owner are someone's copy."""
    return next((p for p in HOSTED if name.startswith(p.families) and not re.search("[/:]", name)), None)


def _speaks_messages(named: Provider, base_url: str) -> bool:
    """Some providers offer the Messages protocol under a path of that name."""
    return named.protocol == "messages" and "/anthropic" in base_url


def _first_with_key(providers: Providers) -> Provider:
    if found := providers_with_keys(providers):
        return found[0]
    variables = ", ".join(provider.key_variables[0] for provider in HOSTED[:4])
    raise NoModel(
        "No model is set up.",
        hint=f"Run `agent` to choose one, give --model PROVIDER/NAME, or set a key such as {variables}.",
    )


def _no_provider(name: str, providers: Providers) -> ModelError:
    head, slash, rest = name.partition("/")
    near = difflib.get_close_matches(head.lower(), providers, n=1, cutoff=0.7)
    hint = (
        f"Did you mean {near[0]}{slash}{one_line(rest, 80)}?"
        if near
        else f"Write it as PROVIDER/NAME ({', '.join(p for p in providers if p != CUSTOM.id)}), or give --base-url."
    )
    return ModelError(f"The model {one_line(name, 80)} names no known provider.", hint=hint)
