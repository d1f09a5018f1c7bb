"""Where Bedrock, Vertex AI and Azure serve a model, and in which protocol. Each vendor's own variables say."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from unstep.core.errors import ModelError
from unstep.core.options import ProtocolName
from unstep.core.text import one_line
from unstep.models.cloud_credentials import AwsCredentials, AzureCredentials, GoogleCredentials
from unstep.models.credentials import Credentials
from unstep.models.providers import AZURE, BEDROCK, VERTEX, Provider

_HOSTS = {
    BEDROCK: re.compile(r"bedrock-mantle\.([a-z0-9-]+)\.api\.aws"),
    VERTEX: re.compile(r"([a-z0-9-]+-)?aiplatform(\.[a-z]+\.rep)?\.googleapis\.com"),
    AZURE: re.compile(r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com"),
}


class CloudRoute(NamedTuple):
    """How one model of a cloud is reached."""

    base_url: str
    protocol: ProtocolName
    credentials: Credentials | None


def cloud_at(host: str) -> Provider | None:
    return next((cloud for cloud, pattern in _HOSTS.items() if pattern.fullmatch(host)), None)


def route_to(cloud: Provider, model: str, address: str, *, has_key: bool) -> CloudRoute:
    """Only the scheme and host of `address` count, if one is given: the path follows from the model."""
    url = urlsplit(address)
    origin = f"{url.scheme}://{url.netloc}" if address else ""
    route = {BEDROCK: _bedrock, VERTEX: _vertex, AZURE: _azure}[cloud.built_in](model, origin, has_key)
    # Not every model behind OpenAI's routes speaks Responses, so the settings may ask for chat completions.
    return route._replace(protocol="chat") if (route.protocol, cloud.protocol) == ("responses", "chat") else route


def _bedrock(model: str, origin: str, has_key: bool) -> CloudRoute:
    in_host = _HOSTS[BEDROCK].search(origin)
    region = in_host[1] if in_host else _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    credentials = None if has_key else AwsCredentials(region)
    if not (region := credentials.region if credentials else region):
        raise ModelError("Amazon Bedrock needs a region.", hint="Set AWS_REGION, such as us-east-1.")
    return _by_maker(model, origin or f"https://bedrock-mantle.{region}.api.aws", credentials)


def _vertex(model: str, origin: str, has_key: bool) -> CloudRoute:
    if not (project := _variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")):
        raise ModelError("Vertex AI needs a project.", hint="Set GOOGLE_CLOUD_PROJECT to its id.")
    region = _variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    service = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    origin = origin or f"https://{service.get(region, f'{region}-aiplatform')}.googleapis.com"
    base, credentials = f"{origin}/v1/projects/{project}/locations/{region}", None if has_key else GoogleCredentials()
    if "claude" in model:
        return CloudRoute(f"{base}/publishers/anthropic", "messages", credentials)
    return CloudRoute(f"{base}/endpoints/openapi", "chat", credentials)


def _azure(model: str, origin: str, has_key: bool) -> CloudRoute:
    if not origin:
        raise ModelError(
            "Azure needs your resource's address.",
            hint="Set AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com.",
        )
    if not model:
        raise ModelError("Azure has no default model.", hint="Name your deployment: azure/NAME.")
    return _by_maker(model, origin, None if has_key else AzureCredentials())


def _by_maker(model: str, origin: str, credentials: Credentials | None) -> CloudRoute:
    if "claude" in model:
        return CloudRoute(f"{origin}/anthropic/v1", "messages", credentials)
    return CloudRoute(f"{origin}/openai/v1", "responses", credentials)


def _variable(*names: str) -> str:
    """The first that is set. It becomes part of an address, so it may not change the rest of it."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*|[a-z0-9.-]*:[a-z0-9-]+)", value):
                raise ModelError(f"{name} is {one_line(value, 60)}, which is no id.", hint="Correct it.")
            return value
    return ""
