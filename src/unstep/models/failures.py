"""What went wrong with one attempt at a request, whichever server it came from."""

import html
import json
import random
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from unstep.core.errors import ModelError
from unstep.models.loose_json import amount, count, mapping, string

Kind = Literal[
    "key", "forbidden", "credit", "model", "route", "overflow", "rejected", "workspace",  # the request's fault
    "policy",  # the provider forbids trying again
    "limited", "busy", "cut", "silent", "unreachable",  # may pass
    "certificate", "redirect", "garbled",  # the address's fault
]  # fmt: skip

_PASSING = ("limited", "busy", "cut", "silent", "unreachable")

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) is too long|maximum context length"
    r"|exceeds? (the )?(model's |available |maximum )*context|input token count.*exceeds|maximum prompt length"
    r"|context (window|length|size|limit).{0,30}exceeded|greater than the context length|exceeded model token limit"
    r"|reduce the length of the messages|longer than the maximum model length|context length is only"
    r"|prompt too long|prompt exceeds max length|longer than the model'?s context length|context window exceeds limit"
    r"|range of input length should be|tokens?\b.{0,30}exceeds? the (configured )?limit|maximum allowed input length"
    r"|context_window_exceeded",
    re.I | re.S,
)
_VAGUE_OVERFLOW = re.compile(r"too many tokens|token limit exceeded", re.I)  # rate limits are worded so too
_OVER_THE_RATE = re.compile(r"request too large.*limit \d+, requested \d+", re.I | re.S)  # no wait would help
_POLICY = re.compile(r"misalignment_policy_violation|(bio|cyber)_policy|data_residency_mismatch")
_ASKED_WAIT = re.compile(r"(?:try again|retry) (?:in|after) ((?:\d+(?:\.\d+)? ?(?:ms|[hms][a-z]*) ?)+)", re.I)
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "h": 3600, "m": 60, "s": 1}
_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits?|funds)|(spend|usage)_limit|credit.balance"
    r"|billing_(error|hard_limit|not_active)",
    re.I,
)
_KEY = re.compile(
    r"authentication_error|api_key_invalid|(invalid|incorrect|valid|missing)[ _](x-)?api[ _-]key"
    r"|api key (is )?(not valid|invalid|expired)",
    re.I,
)
_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such|not a valid) model|not_found_error model:|supported (api )?model names"
    r"|\bmodels?\b.{0,120}(not found|not exist)|no endpoints found for",
    re.I,
)
_HOPELESS = re.compile(
    r"failed to parse tool call arguments|jinja|image input is not supported|mmproj|requires more system memory", re.I
)
_NOT_THE_ROUTE = re.compile(r"support|no endpoints found|item with id", re.I)
_WINDOWS = (
    r'"n_ctx": (\d+)',
    r"maximum (?:context|prompt|model) length (?:is|of) ([\d,]+)",
    r"\d+(?: tokens)? > (\d+)",
    r"with (\d+) maximum context",
    r"Limit (\d+), Requested",
    r"exceeds? the (?:configured )?limit of ([\d,]+)",
    r"input length (?:should be \[1, |of )([\d,]+)",
    r"tokens allowed \(?(\d+)",
    r"context (?:size|length|window) (?:of only |is only |of |is |\()([\d,]+)",
)
_STATUS_OF_TYPE = {"invalid_request": 400, "invalid_prompt": 400, "permission": 403, "rate_limit": 429}


class Failure(Exception):
    """`detail` is the server's own words: it may hold the key, and is never shown as it is."""

    def __init__(self, kind: Kind, detail: str = "", *, status: int = 0, evidence: str = "") -> None:
        super().__init__(kind)
        self.kind: Kind = kind
        self.detail = detail
        self.status = status
        self.evidence = evidence or detail  # everything that the server said, for matching
        self.passing = kind in _PASSING
        self.wait = _wait_in_words(detail)

    @property
    def congested(self) -> bool:
        """The server works, but has too much to do: that may take minutes to pass."""
        overloaded = self.status in (503, 529) or "overloaded" in self.evidence.lower()
        return self.kind == "limited" or (self.kind == "busy" and overloaded)

    @property
    def window(self) -> int | None:
        """The context window that an overflow names."""
        for pattern in _WINDOWS:
            if found := re.search(pattern, self.evidence):
                return count(found[1].replace(",", "")) or None
        return None


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    text = body.decode("utf-8", "replace")
    try:
        failure = from_payload(json.loads(text), status)
    except (ValueError, RecursionError):
        words = page_words(text)
        failure = Failure(_kind(status, words), words, status=status)
    if (wait := _wait(headers, text)) is not None:
        failure.wait = wait
    if (verdict := headers.get("x-should-retry")) in ("true", "false") and failure.kind != "policy":
        failure.passing = verdict == "true"
    return failure


def from_payload(payload: object, status: int = 0) -> Failure:
    """An error body, or an error event that came after HTTP 200 and so has no status."""
    outer = mapping(payload[0] if isinstance(payload, list) and payload else payload)
    error = mapping(outer.get("error")) or outer
    said = error.get("message") or error.get("error") or error.get("detail") or payload
    detail = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    if upstream := string(mapping(error.get("metadata")).get("raw")):
        detail += f": {upstream}"
    if explanation := string(mapping(error.get("misalignment")).get("detailed_explanation")):
        detail += f" {explanation}"
    labels = f"{error.get('code') or ''} {error.get('type') or ''}"
    if not status and 400 <= count(error.get("code")) < 600:
        status = count(error.get("code"))
    implied = next((code for word, code in _STATUS_OF_TYPE.items() if word in labels), 500)
    evidence = f"{labels} {detail} {json.dumps(error, ensure_ascii=False)}"
    kind = "policy" if _POLICY.search(labels) else _kind(status or implied, evidence)
    return Failure(kind, detail, status=status, evidence=evidence)


def page_words(text: str) -> str:
    """The title of an HTML page, or else its text."""
    if not text.lstrip().startswith("<"):
        return text
    title = re.search(r"<title[^>]*>([^<]+)", text, re.I)
    return html.unescape(title[1] if title else re.sub(r"<[^<>]*>", " ", text))


def _kind(status: int, evidence: str) -> Kind:
    evidence = evidence[:4000]
    if "tool_use_failed" in evidence:  # Groq's word for a call that the model got wrong
        return "cut"
    if "anthropic-workspace-id is required" in evidence:
        return "workspace"
    if status == 402 or _CREDIT.search(evidence):
        return "credit"
    if status == 401 or (status in (400, 403, 500) and _KEY.search(evidence)):
        return "key"
    if status == 429:
        return "overflow" if _OVER_THE_RATE.search(evidence) else "limited"
    if status == 413 or _OVERFLOW.search(evidence) or (status == 400 and _VAGUE_OVERFLOW.search(evidence)):
        return "overflow"
    if status in (400, 403, 404, 422) and _MODEL.search(evidence):
        return "model"
    if status in (403, 407):
        return "forbidden"
    if status in (404, 405, 501):
        return "rejected" if status == 404 and _NOT_THE_ROUTE.search(evidence) else "route"
    if (status in (408, 409) or status >= 500) and not _HOPELESS.search(evidence):
        return "busy"
    return "rejected"


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)  # Gemini's way
    after = headers.get("retry-after", in_body[1] if in_body else "")
    if (seconds := amount(after)) is not None:
        return seconds
    try:
        return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _wait_in_words(text: str) -> float | None:
    """As in "try again in 1m30.5s". An error that follows HTTP 200 has no header to say it in."""
    if not (found := _ASKED_WAIT.search(text[:4000])):
        return None
    parts = re.findall(r"([\d.]+) ?(ms|mil|[hms])", found[1].lower())
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)


@dataclass(frozen=True)
class Retries:
    """How often a failed request is tried again, and after how long."""

    attempts: int = 6
    congested_attempts: int = 12
    first_delay: float = 0.5
    longest_delay: float = 60.0
    patience: float = 360.0  # for all the waits of one request

    def allowed(self, failure: Failure, *, answered_before: bool, waited: float = 0) -> int:
        """How many attempts a request gets when it fails this way."""
        if not failure.passing or waited + (failure.wait or 0) > self.patience:
            return 1
        # A server that never answered is not running, and one that went silent has already cost minutes.
        if failure.kind == "silent" or (failure.kind == "unreachable" and not answered_before):
            return min(2, self.attempts)
        return self.congested_attempts if failure.congested else self.attempts

    def delay(self, failure: Failure, attempt: int) -> float:
        if failure.wait is not None:
            return failure.wait
        return min(self.first_delay * 2.0 ** (attempt - 1), self.longest_delay) * random.uniform(0.75, 1)


NO_RETRIES = Retries(attempts=1, congested_attempts=1)


def endless(limit: str) -> ModelError:
    """No `Failure`, since trying again would only take in as much again."""
    return ModelError(
        f"The reply passed {limit} with no end in sight, so it was stopped and dropped.",
        hint="The model or its server is probably stuck in a loop. Try again, or choose another model.",
    )
