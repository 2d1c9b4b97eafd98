"""A language model behind an OpenAI-style server: llama.cpp, Ollama, vLLM or a paid one."""

import functools
import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pipeline.errors import CutlineError, one_line
from serving.addresses import checked_key, is_loopback

if TYPE_CHECKING:
    import openai

log = logging.getLogger("cutline")
KEY_VARIABLE = "CUTLINE_DESCRIBER_KEY"
_RETRIES = 4  # With the library's pauses, they bridge about seven seconds.
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 600  # On a CPU, a request may wait behind several others.
_MOST_TOKENS = 4096  # Room for a model's thinking, and an end to one that loops.
_LONGEST_QUOTE = 300  # Characters of a server's words in an error.
# The library would add what it finds in OPENAI_* variables, and a description of this machine.
_HEADERS_SENT = {"host", "accept", "accept-encoding", "content-type", "content-length"}
# A chat template may write the opening tag itself, and a cut-off answer lacks the closing one.
_THINKING = re.compile(
    r"\A.*(</think(ing)?>|\[/THINK\])|(<think(ing)?>|\[THINK\]).*\Z|</?answer>", re.DOTALL
)
_WHOLE_SENTENCES = re.compile(r""".*[.!?]["'\u201d)]*(?=\s|\Z)""", re.DOTALL)


class NoAnswerError(CutlineError):
    """The model refused this request, or said nothing usable. Another may fare better."""


class RejectedError(CutlineError):
    """The server will not take a request of this form or size."""


def is_url(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))


class Endpoint:
    """One model of a server. Threads may share it, and nothing is sent until it is needed.

    Args:
        url: The base address, such as `http://localhost:11434/v1`. No redirect is followed.
        model: The model's name there. By default, the server's only model.
    """

    def __init__(self, url: str, model: str | None = None) -> None:
        self.url, self._named = _checked_url(url), model
        key, parts = os.environ.get(KEY_VARIABLE, "").strip(), urlsplit(self.url)
        self._key = checked_key(key, KEY_VARIABLE) if key else None
        self._is_local = is_loopback(parts.hostname or "")
        self._is_encrypted = parts.scheme == "https"
        if self._key and not (self._is_local or self._is_encrypted):
            raise CutlineError(
                f"{self.url}: the key would cross the network in clear; use https:// or a tunnel "
                f"to localhost, or unset {KEY_VARIABLE}"
            )
        self._unsupported: set[str] = set()
        self._usage: Counter[str] = Counter()
        self._lock = threading.Lock()

    @functools.cached_property
    def model(self) -> str:
        if self._named:
            return self._named
        with self._explaining_errors():
            names = [str(model.id) for model in self._client.models.list().data or ()]
        if len(names) != 1:
            listed = self._quoted(", ".join(sorted(names))) or "no models"
            raise CutlineError(f"{self.url}: has {listed}; name one with --describer-model")
        return names[0]

    def complete(self, prompt: str, system: str = "") -> str:
        """Returns the answer to a text, and logs its tokens. Raises CutlineError for none."""
        try:
            return self.chat(f"{system}\n\n{prompt}".strip())  # Some templates have no system role.
        finally:
            self.report_usage()

    def chat(self, content: str | Sequence[Mapping[str, Any]], temperature: float = 0.0) -> str:
        """Returns the answer to one message, without the model's thinking.

        Of an answer that was cut off, the whole sentences are kept.
        """
        with self._explaining_errors():
            reply = self._send(content, {"temperature": temperature, "max_tokens": _MOST_TOKENS})
            self._count(reply.usage)
            choice = reply.choices[0]
            refusal, text = choice.message.refusal, _text_of(choice.message.content)
        if refusal or choice.finish_reason == "content_filter":
            raise self.refusal(refusal or "its content filter")
        text = _THINKING.sub("", text).strip()
        if choice.finish_reason == "length":
            if not (whole := _WHOLE_SENTENCES.match(text)):
                raise NoAnswerError(
                    f"{self.model} was cut off before it finished a sentence; give it a longer "
                    "context on the server, or turn its thinking off"
                )
            return whole[0]
        if not text:
            raise NoAnswerError(f"{self.model} gave an empty answer")
        return text

    def refusal(self, words: str) -> NoAnswerError:
        return NoAnswerError(f"{self.model} refused: {self._quoted(words)}")

    def report_usage(self) -> None:
        """Logs the requests and tokens since the last report."""
        with self._lock:
            used, self._usage = self._usage, Counter()
        if count := used["requests"]:
            requests = f"{count:,} request{'s' * (count > 1)}"
            tokens = f"{used['in']:,} tokens in and {used['out']:,} out"
            said = f"{requests}, {tokens if used['in'] else 'whose tokens it does not count'}"
            log.info("%s: %s", one_line(self.model), said)

    def _send(self, content: Any, settings: Mapping[str, Any]) -> Any:
        """Leaves out, from then on, any of the `settings` that the server objects to."""
        import openai

        sent = {name: value for name, value in settings.items() if name not in self._unsupported}
        try:
            messages: Any = [{"role": "user", "content": content}]
            return self._client.chat.completions.create(model=self.model, messages=messages, **sent)
        except openai.BadRequestError as error:
            if not (named := {name for name in sent if name in error.message}):
                raise
            self._unsupported |= named
        return self._send(content, settings)

    def _count(self, usage: Any) -> None:
        with self._lock:
            self._usage["requests"] += 1
            self._usage["in"] += getattr(usage, "prompt_tokens", None) or 0
            self._usage["out"] += getattr(usage, "completion_tokens", None) or 0

    @functools.cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        connection = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=self._is_encrypted and not self._is_local,  # No proxy gets to read a frame.
            event_hooks={"request": [self._set_headers]},
        )
        return openai.OpenAI(
            base_url=self.url,
            api_key="none",  # The library never holds the key, and so cannot log it.
            max_retries=_RETRIES,
            timeout=openai.Timeout(_SECONDS_TO_ANSWER, connect=_SECONDS_TO_CONNECT),
            http_client=connection,
        )

    def _set_headers(self, request: Any) -> None:
        for name in set(request.headers) - _HEADERS_SENT:
            del request.headers[name]
        request.headers["user-agent"] = "cutline"
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        import openai

        try:
            yield
        except openai.APIStatusError as error:
            raise self._status_error(error) from None
        except openai.APIConnectionError as error:
            cause = self._quoted(str(error.__cause__ or error))
            raise CutlineError(f"{self.url}: no answer ({cause}); is the server running?") from None
        except (openai.APIError, ValueError, TypeError, AttributeError, LookupError):
            raise CutlineError(
                f"{self.url}: does not answer as an OpenAI-style server does; its base address "
                "usually ends in /v1"
            ) from None

    def _status_error(self, error: "openai.APIStatusError") -> CutlineError:
        status, body = error.status_code, error.body
        words = self._quoted(str(body.get("message", body) if isinstance(body, dict) else body))
        said = f"{self.url}: answered {status} ({words})"
        if str(error.code).startswith("content_"):
            return self.refusal(words)
        if status in (401, 403):
            fault = "refuses that key" if self._key else "wants a key"
            return CutlineError(f"{self.url}: the server {fault}; put its key in {KEY_VARIABLE}")
        if status in (400, 413, 422):
            return RejectedError(said)
        if status == 404:
            return CutlineError(
                f"{said}; check --describer-model, and that the address ends in /v1"
            )
        if status < 400:
            return CutlineError(
                f"{self.url}: redirects elsewhere; name the address that it leads to"
            )
        return CutlineError(said)

    def _quoted(self, words: str) -> str:
        """Returns a server's words for a message. Some repeat the key."""
        return one_line(words.replace(self._key, "[key]") if self._key else words)[:_LONGEST_QUOTE]


def _checked_url(url: str) -> str:
    """Returns the address without a closing slash. An error never repeats it: it may hold a key."""
    try:
        parts = urlsplit(url)
        is_sound = is_url(url) and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_sound = False
    if not is_sound:
        raise CutlineError("not an address such as http://localhost:11434/v1")
    if "@" in parts.netloc or parts.query:
        raise CutlineError(f"the address has a password or a query; put the key in {KEY_VARIABLE}")
    return url.rstrip("/").removesuffix("/chat/completions")


def _text_of(content: Any) -> str:
    """A message's content is a text, nothing, or a list of parts, of which some may be thinking."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return str(content or "")
