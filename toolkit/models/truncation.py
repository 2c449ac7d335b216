"""Catches a server that cuts a long prompt and answers as if it had read all, as Ollama does."""

from collections.abc import Awaitable, Callable

from toolkit.models.replies import Fault, Kind, Tokens
from toolkit.models.requests import Request

_SMALLEST_CONTEXT = 500


class TruncationCheck:
    """Judges by the reported size of the prompt.

    Fewer tokens than words is proof of a cut. A size that is merely doubtful is settled by
    `count`, with a padded copy of the prompt: at the server's limit, it is no longer.
    """

    def __init__(
        self, count: Callable[[Request], Awaitable[Tokens | None]], *, may_cut: bool
    ) -> None:
        self._count, self._may_cut = count, may_cut
        self._known_to_fit = _SMALLEST_CONTEXT

    async def check(self, request: Request, tokens: Tokens | None) -> None:
        size = sum(len(message["content"]) for message in request.messages)
        if tokens is None or size < 4 * _SMALLEST_CONTEXT:
            return
        words = sum(len(message["content"].split()) for message in request.messages)
        impossible = words > _SMALLEST_CONTEXT and tokens.input < 0.9 * words
        if impossible or (self._is_doubtful(tokens, size) and await self._is_full(request, tokens)):
            raise Fault(
                Kind.TOO_LONG,
                f"Too long for the model: the server cut the prompt to {tokens.input:,} tokens. "
                "Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH).",
            )

    def _is_doubtful(self, tokens: Tokens, size: int) -> bool:
        if size > 20 * max(tokens.input, _SMALLEST_CONTEXT):
            return True
        round_number = (tokens.input + 16) % 512 <= 32
        suspect = round_number or tokens.input < size / 4.2
        return self._may_cut and suspect and tokens.input >= self._known_to_fit

    async def _is_full(self, request: Request, tokens: Tokens) -> bool:
        *earlier, last = request.messages
        longer = [*earlier, last | {"content": last["content"] + " a" * 64}]
        padded = await self._count(request._replace(messages=longer))
        if padded and padded.input <= tokens.input:
            return True
        self._known_to_fit = max(self._known_to_fit, padded.input if padded else 0)
        return False
