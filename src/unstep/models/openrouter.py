"""OpenRouter's sign-in in the browser, which ends in an ordinary key."""

import base64
import hashlib
import secrets
from urllib.parse import urlencode, urljoin

from unstep.core.errors import SignInError
from unstep.models.endpoint import Endpoint, home_url
from unstep.models.explanations import reason
from unstep.models.failures import Failure
from unstep.models.http import HttpConnection
from unstep.models.keys import clean_key
from unstep.models.loose_json import mapping, string
from unstep.models.providers import Provider
from unstep.system.browser import ShowAddress, listen_for_callback, open_page

_EXCHANGE_SECONDS = 30


async def sign_in(provider: Provider, show: ShowAddress) -> str:
    """The new key. A code is of no use without the verifier, which never leaves this process but for OpenRouter."""
    endpoint = Endpoint(provider, "", home_url(provider))
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
    method = {"code_challenge_method": "S256"}
    async with listen_for_callback() as callback:
        query = urlencode({"callback_url": callback.url, "code_challenge": challenge, **method})
        show(page := urljoin(endpoint.address, f"/auth?{query}"))
        await open_page(page)
        code = (await callback.result())["code"]
    connection = HttpConnection(endpoint.base_url, {})
    try:
        body = {"code": code, "code_verifier": verifier, **method}
        answer = await connection.post("/auth/keys", body, seconds=_EXCHANGE_SECONDS)
    except Failure as failure:
        raise SignInError(f"{reason(failure, endpoint)}.", hint="Sign in again.") from None
    finally:
        await connection.close()
    if not (key := clean_key(string(mapping(answer).get("key")), "OpenRouter's answer")):
        raise SignInError(f"{endpoint.title} answered with no key.", hint="Sign in again, or paste a key.")
    return key
