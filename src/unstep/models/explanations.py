"""A failure as one sentence and a next move."""

import difflib
from collections.abc import Sequence

from unstep.core.errors import ContextOverflow, ModelError, NoWorkspace, PolicyStop
from unstep.core.text import listed, one_line
from unstep.models.endpoint import Endpoint
from unstep.models.failures import Failure
from unstep.models.providers import CLOUDS, CUSTOM, OLLAMA

_HEADLINES = {
    "credit": "says that the account is out of credit",
    "forbidden": "denied access",
    "route": "has no such API",
    "overflow": "says that the conversation does not fit the model's context window",
    "rejected": "rejected the request",
    "policy": "stopped the work under its usage policy",
    "limited": "is limiting requests",
    "busy": "failed",
    "cut": "broke off its reply",
    "silent": "stopped answering",
    "unreachable": "cannot be reached",
    "certificate": "did not set up a secure connection",
    "redirect": "redirects to another address",
    "garbled": "did not answer like a model server",
}
_CHECK_ADDRESS = "Check the base URL; it usually ends in /v1."
_HINTS = {
    "credit": "Add credit or raise the limit, or choose another model with /model.",
    "forbidden": "Check that your key may use this model.",
    "route": _CHECK_ADDRESS,
    "garbled": _CHECK_ADDRESS,
    "overflow": "Run /compact or /clear, or choose a model with a larger window.",
    "rejected": "If it happens again, /rewind or choose another model with /model.",
    "policy": "It was not tried again. Earlier steps are still in effect: /log lists them, and /undo takes them back.",
    "certificate": "Check http against https in the base URL; for a private authority, set SSL_CERT_FILE.",
    "redirect": "The key was not sent there. If that address is right, make it the base URL.",
}


def reason(failure: Failure, endpoint: Endpoint) -> str:
    """What happened, with no full stop."""
    headline = _HEADLINES.get(failure.kind, "failed")
    status = f" (HTTP {failure.status})" if failure.status else ""
    return f"{endpoint.title} {headline}{status}{_quoted(failure, endpoint)}"


def explain(failure: Failure, endpoint: Endpoint, known: Sequence[str] = ()) -> ModelError:
    """`known` is the server's list of models."""
    if failure.kind == "key":
        return _wrong_key(failure, endpoint)
    if failure.kind == "workspace":
        return NoWorkspace(
            f"{endpoint.title} needs to know which workspace this key is used in.",
            hint="Run /login, or set ANTHROPIC_WORKSPACE_ID to the id (wrkspc_…) under Workspaces in its console.",
        )
    if failure.kind == "model" or (failure.kind == "route" and known and endpoint.model not in known):
        return _unknown_model(endpoint, known)
    if failure.kind == "route" and endpoint.official:  # the route is there, so a 404 is about what the account may use
        failure = Failure("forbidden", failure.detail, status=failure.status)
    message = f"{reason(failure, endpoint)}."
    if failure.kind == "overflow":
        return ContextOverflow(message, hint=_HINTS["overflow"], window=failure.window)
    return (PolicyStop if failure.kind == "policy" else ModelError)(message, hint=_hint(failure, endpoint))


def _quoted(failure: Failure, endpoint: Endpoint) -> str:
    width = 1000 if failure.kind == "policy" else 300
    words = one_line(" ".join(endpoint.redact(failure.detail).split()), width).rstrip(".")
    return f": {words}" if words else ""


def _hint(failure: Failure, endpoint: Endpoint) -> str:
    if failure.kind == "unreachable":
        if endpoint.official:
            return "Check your network and proxy settings."
        return f"{endpoint.provider.start_hint or 'Start the server'}, or check the base URL."
    if "enable-auto-tool-choice" in failure.evidence:
        return "Start vLLM with --enable-auto-tool-choice and --tool-call-parser."
    if "support tool" in failure.evidence:
        return "The agent needs a model that can call tools; choose one with /model."
    if failure.passing and failure.wait and failure.wait >= 1:
        wait = f"{failure.wait:.0f} s" if failure.wait < 120 else f"{failure.wait / 60:,.0f} min"
        return f"It asks you to wait {wait}; or choose another model with /model."
    return _HINTS.get(failure.kind, "Try again, or choose another model with /model.")


def _wrong_key(failure: Failure, endpoint: Endpoint) -> ModelError:
    if credentials := endpoint.credentials:
        what = credentials.source
        return ModelError(f"{endpoint.title} rejected {what}{_quoted(failure, endpoint)}.", hint=credentials.hint)
    if not endpoint.key and endpoint.provider.built_in is CUSTOM and endpoint.provider is not CUSTOM:
        hint = f"Run /login, or give key_env or key_command in [providers.{endpoint.provider.id}]."
        return ModelError(f"{endpoint.title} needs an API key{_quoted(failure, endpoint)}.", hint=hint)
    if not endpoint.key:
        return ModelError(
            f"{endpoint.title} needs an API key.",
            hint="Set UNSTEP_API_KEY; a provider's own key is sent only to that provider.",
        )
    where = f" in {endpoint.key.source}" if endpoint.key.source else ""
    again = " /login replaces it." if endpoint.key.saved else ""
    page = f"; keys are at {endpoint.provider.key_page}" if endpoint.official else ""
    return ModelError(
        f"{endpoint.title} rejected the API key{where}{_quoted(failure, endpoint)}.",
        hint=f"Check that the key is whole and still valid{page}.{again}",
    )


def _unknown_model(endpoint: Endpoint, known: Sequence[str]) -> ModelError:
    others = [model for model in known if model != endpoint.model]
    near = difflib.get_close_matches(endpoint.model, others) or [m for m in others if endpoint.model in m][:3]
    if near:
        hint = f"Did you mean {' or '.join(one_line(endpoint.name_of(model)) for model in near)}?"
    elif others:
        hint = f"It has {listed([endpoint.name_of(model) for model in others])}."
    elif endpoint.provider.built_in in CLOUDS:
        hint = "Check the name and the region, and that the model is enabled or deployed for your account."
    else:
        hint = "Check the name, or choose one with /model."
    model = one_line(endpoint.model, 120)
    if endpoint.provider.built_in is OLLAMA:
        hint += f" `ollama pull {model}` downloads a model."
    return ModelError(f"{endpoint.title} has no model named {model} that you can use.", hint=endpoint.redact(hint))
