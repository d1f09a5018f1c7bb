"""What a server has refused, learned from its errors, so that later requests leave it out.

No table of what each model accepts stays true for long, and asking first would delay the first reply.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from unstep.core.messages import AssistantMessage, Image, Request, ToolResult
from unstep.models.failures import Failure
from unstep.models.loose_json import Json, count

# Fields that only make a reply cheaper or easier to watch, and the words by which an error names them.
_EXTRAS = {
    "stream_options": "stream_options|include_usage",
    "cache_control": "cache_control",
    "eager_input_streaming": "eager_input_streaming",
    "prompt_cache_key": "prompt_cache_key",
    "include": r"['\"`]include['\"`]|encrypted content is not supported",
    "summary": r"reasoning\.summary|reasoning summar",
    "disabled": "between_tools",  # how models that always think are told to think least
    "constraints": r"invalid schema|input_schema|json.?schema|function_declarations|parameters\.properties|grammar",
    "display": r"\bdisplay\b",
    "adaptive": r"adaptive.{0,40}not supported|tag 'adaptive'|not support adaptive",
}
_NEXT_EFFORT = {"max": "xhigh", "xhigh": "high", "none": "low"}
_EFFORT = re.compile(r"effort|reasoning|thinking|\bthink\b|output_config|budget_tokens", re.I)
_STALE = re.compile(
    r"signature|different conversation|encrypted.content|thinking.{0,40}blocks?|type 'reasoning'|'reasoning' item"
    r"|\brs_\w+|reasoning_details|messages.{0,80}reasoning|reasoning_content",
    re.I,
)
_WANTS_REASONING = re.compile(r"reasoning_content.{0,80}(passed back|missing)|missing.{0,20}reasoning_content", re.I)
_WANTS_NO_EFFORT = re.compile(r"function tools with reasoning_effort", re.I)
_IMAGE = re.compile(r"image|\bvision|multi-?modal|mmproj|content.{0,40}(must|should) be a (valid )?string", re.I)
_BAD_IMAGE = re.compile(r"exceed|too (large|many|small)|process|decod|corrupt|valid image|media.type|format", re.I)
_AFFORDABLE = re.compile(r"can only afford (\d+)")
_SMALLEST_USEFUL_OUTPUT = 1000
_WANTS_BRIDGE = re.compile(r"role '?user'? after role '?tool", re.I)
_WANTS_SHORT_IDS = re.compile(r"tool call id.{0,200}length of 9", re.I)
_OUTPUT_LIMIT = re.compile(r"max_tokens\D{0,40}(?:\d+ > |\[1, |equal to\W{1,2})(\d+)")


@dataclass
class ServerQuirks:
    """What requests to one server must do differently."""

    refused: set[str] = field(default_factory=set)  # of _EXTRAS, "images" and "reasoning"
    efforts: dict[str | None, str | None] = field(default_factory=dict)  # what to send in place of a refused one
    stale: set[int] = field(default_factory=set)  # fingerprints of replies whose reasoning must stay out
    bad_images: set[int] = field(default_factory=set)
    output_limit: int | None = None
    short_of_credit: bool = False
    wants_reasoning: bool = False
    wants_bridge: bool = False  # a reply between a tool's result and the user's next message
    wants_short_ids: bool = False

    def allows(self, extra: str) -> bool:
        return extra not in self.refused

    def effort(self, wanted: str | None) -> str | None:
        while wanted in self.efforts:
            wanted = self.efforts[wanted]
        return wanted

    def shows(self, image: Image) -> bool:
        return self.allows("images") and hash(image.base64) not in self.bad_images

    def replays(self, message: AssistantMessage) -> bool:
        return self.allows("reasoning") and not (self.stale and _fingerprint(message) in self.stale)

    def concede(self, failure: Failure, request: Request, body: Json) -> bool:
        """Give up what the failure names, and say whether there was anything left to give up."""
        said = failure.evidence[:4000]
        if failure.kind == "overflow":
            return failure.status == 413 and self._drop_images(request, for_good=False)
        if failure.kind == "credit":
            return self._ask_for_less(said)
        if failure.kind == "rejected" and self._mend_history(said):
            return True
        if _IMAGE.search(said) and self._drop_images(request, for_good=not _BAD_IMAGE.search(said)):
            return True
        return failure.kind == "rejected" and (
            self._drop_extra(said)
            or self._lower_output(said, body)
            or self._mend_reasoning(said, request)
            or self._change_effort(said, request.effort)
            # The error may name nothing. An image stays in the history, and would fail every request from now on.
            or self._drop_images(request, for_good=False)
        )

    def warnings(self, request: Request) -> Iterator[str]:
        """The losses that the user would notice."""
        if self.short_of_credit:
            yield "The account is low on credit, so replies are kept shorter."
        if not self.allows("images"):
            yield "This model does not take images, so they are left out."
        elif self.bad_images:
            yield "The server refused a request with images, so those images are left out."
        if (effort := self.effort(request.effort)) == request.effort:
            return
        if effort == "none":
            yield "This model cannot both reason and call tools over chat completions, so reasoning is off."
        else:
            yield f"This model does not take effort {request.effort}, so it uses {effort or 'its default'}."

    def _drop_extra(self, said: str) -> bool:
        named = {extra for extra, words in _EXTRAS.items() if self.allows(extra) and re.search(words, said, re.I)}
        self.refused |= named
        return bool(named)

    def _lower_output(self, said: str, body: Json) -> bool:
        found = _OUTPUT_LIMIT.search(said)
        if found and 0 < int(found[1]) < (self.output_limit or count(body.get("max_tokens"))):
            self.output_limit = int(found[1])
            return True
        return False

    def _ask_for_less(self, said: str) -> bool:
        """OpenRouter wants credit for the longest reply that the request allows."""
        found = _AFFORDABLE.search(said)
        limit = int(found[1]) * 9 // 10 if found else 0  # the figure falls with each reply
        if limit < _SMALLEST_USEFUL_OUTPUT or limit >= (self.output_limit or limit + 1):
            return False
        self.output_limit, self.short_of_credit = limit, True
        return True

    def _mend_history(self, said: str) -> bool:
        """Mistral's rules, which its models bring to other servers too."""
        before = self.wants_bridge, self.wants_short_ids
        self.wants_bridge |= bool(_WANTS_BRIDGE.search(said))
        self.wants_short_ids |= bool(_WANTS_SHORT_IDS.search(said))
        return before != (self.wants_bridge, self.wants_short_ids)

    def _mend_reasoning(self, said: str, request: Request) -> bool:
        if _WANTS_REASONING.search(said):
            changed, self.wants_reasoning = not self.wants_reasoning, True
            return changed
        if not _STALE.search(said):
            return False
        replies = [m for m in request.messages if isinstance(m, AssistantMessage) and self.replays(m)]
        # All of them, since each is bound to those before it. Replies that come later are replayed as usual.
        fingerprints = {_fingerprint(reply) for reply in replies if any(part.native for part in reply.parts)}
        self.stale |= fingerprints
        if fingerprints and re.search(r"unsupported|not permitted|unknown|unrecognized", said, re.I):
            self.refused.add("reasoning")
        return bool(fingerprints)

    def _change_effort(self, said: str, wanted: str | None) -> bool:
        if not _EFFORT.search(said) or _STALE.search(said):
            return False
        sent = self.effort(wanted)
        if _WANTS_NO_EFFORT.search(said) and sent != "none" and "none" not in self.efforts:
            self.efforts[sent] = "none"
        elif sent is None:
            changed = self.allows("adaptive")
            self.refused.add("adaptive")
            return changed
        else:
            following = _NEXT_EFFORT.get(sent)
            if self.effort(following) == sent:  # every way has been tried
                return False
            self.efforts[sent] = following
        return True

    def _drop_images(self, request: Request, *, for_good: bool) -> bool:
        shown = {hash(image.base64) for image in _images(request) if self.shows(image)}
        self.bad_images |= shown
        if shown and for_good:
            self.refused.add("images")
        return bool(shown)


def _fingerprint(message: AssistantMessage) -> int:
    return hash(repr([(part.native, getattr(part, "text", "")) for part in message.parts if part.native]))


def _images(request: Request) -> list[Image]:
    holders = (m.images if isinstance(m, ToolResult) else m.parts for m in request.messages)
    return [part for parts in holders for part in parts if isinstance(part, Image)]
