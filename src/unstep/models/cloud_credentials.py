"""The usual credentials of AWS, Google Cloud and Azure, found by each vendor's own library."""

import asyncio
import logging
from abc import abstractmethod
from importlib.util import find_spec
from typing import Any

from unstep.core.errors import ModelError
from unstep.core.text import first_line
from unstep.models.credentials import Credentials


class CloudCredentials(Credentials):
    """The libraries block, and each has errors of its own. They renew what expires."""

    module: str
    extra: str

    def __init__(self) -> None:
        super().__init__()
        try:
            installed = find_spec(self.module) is not None
        except ModuleNotFoundError:  # its parent package
            installed = False
        if not installed:
            raise ModelError(
                f"Signing in with {self.source} needs an extra package.",
                hint=f"Install Unstep with it: `pip install 'unstep[{self.extra}]'`.",
            )
        logging.getLogger(self.module).addHandler(logging.NullHandler())  # or it warns on the terminal
        self._found: Any = None
        self._lock = asyncio.Lock()

    async def headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        try:
            async with self._lock:
                return await asyncio.to_thread(self._headers, method, url, content)
        except Exception as error:
            said = first_line(str(error.args[0] if error.args else ""), 300).rstrip(". …") or type(error).__name__
            raise ModelError(f"Cannot sign in with {self.source}: {said}.", hint=self.hint) from None

    def expire(self) -> None:
        self._found = None

    @abstractmethod
    def _headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]: ...

    def _bearer(self, token: str) -> dict[str, str]:
        self.secrets.add(token)
        return {"authorization": f"Bearer {token}"}


class AwsCredentials(CloudCredentials):
    """Variables, a profile, single sign-on or the machine's role, as a SigV4 signature."""

    module, extra = "botocore", "bedrock"
    source = "your AWS credentials"
    hint = "Run `aws sso login` or `aws configure`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK."

    def __init__(self, region: str) -> None:
        super().__init__()
        self.region = region or self._region_of_profile()

    def _region_of_profile(self) -> str:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        try:
            return Session().get_config_variable("region") or ""
        except BotoCoreError as error:
            raise ModelError(f"Cannot read your AWS settings: {first_line(str(error), 200)}.", hint=self.hint) from None

    def _headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.session import Session

        self._found = self._found or Session().get_credentials()
        if self._found is None:
            raise LookupError("none were found")
        keys = self._found.get_frozen_credentials()
        self.secrets.update(filter(None, (keys.secret_key, keys.token)))
        request = AWSRequest(method, url, data=content)
        SigV4Auth(keys, "bedrock-mantle", self.region).add_auth(request)
        return dict(request.headers)


class GoogleCredentials(CloudCredentials):
    """Application Default Credentials."""

    module, extra = "google.auth", "vertex"
    source = "your Google Cloud credentials"
    hint = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."

    def _headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        import google.auth
        from google.auth.transport.requests import Request

        self._found = self._found or google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]
        if not self._found.valid:
            self._found.refresh(Request())
        return self._bearer(self._found.token)


class AzureCredentials(CloudCredentials):
    """Entra ID: a service principal, a managed identity or `az login`."""

    module, extra = "azure.identity", "azure"
    source = "your Azure credentials"
    hint = "Run `az login`, or set AZURE_OPENAI_API_KEY."

    def _headers(self, method: str, url: str, content: bytes | None) -> dict[str, str]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        self._found = self._found or get_bearer_token_provider(
            DefaultAzureCredential(), "https://ai.azure.com/.default"
        )
        return self._bearer(self._found())
