"""A conversation: what a task file holds, and what a model is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = Callable[[], "Image"]
"""Opens a photo. Requests that hold equal ones share the work on it."""
ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    parts: tuple[str | Picture, ...]

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def images(self) -> int:
        return sum(map(callable, self.parts))

    def wrapped(self, before: str, after: str) -> Message:
        """With words around its text. Its photos stay where they are."""
        parts = [*self.parts] if self.images < len(self.parts) else [*self.parts, ""]
        texts = [at for at, part in enumerate(parts) if isinstance(part, str)]
        parts[texts[0]] = f"{before}{parts[texts[0]]}"
        parts[texts[-1]] = f"{parts[texts[-1]]}{after}"
        return Message(self.role, tuple(parts))

    def content(self, image: Callable[[Picture], Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        """Its parts as chat templates and servers take them. `image` spells a photo."""
        return [image(p) if callable(p) else {"type": "text", "text": p} for p in self.parts]


Conversation: TypeAlias = tuple[Message, ...]


def single_turn(question: str, *photos: Picture, system: str | None = None) -> Conversation:
    user = Message("user", (*photos, question))
    return (Message("system", (system,)), user) if system else (user,)


def photos_in(messages: Conversation) -> tuple[Picture, ...]:
    return tuple(part for message in messages for part in message.parts if callable(part))


def with_photos(messages: Conversation, change: Callable[[Any], Picture]) -> Conversation:
    return tuple(
        replace(message, parts=tuple(change(p) if callable(p) else p for p in message.parts))
        for message in messages
    )


def from_openai(messages: Any, photo: Callable[[Any], Picture]) -> Conversation:
    """From OpenAI's chat format, or transformers'. `photo` is given each image's address."""
    if not isinstance(messages, list | tuple) or not all(isinstance(m, Mapping) for m in messages):
        raise InputError("a conversation is a list of objects, each with a role and a content.")
    conversation = []
    for message in messages:
        if (role := ROLES.get(str(message.get("role")).lower())) is None:
            raise InputError(f"the role {message.get('role')!r} is not system, user or assistant.")
        if message.get("tool_calls") or message.get("images"):
            raise InputError("a message holds only text and photos, and both go in its content.")
        if not (parts := tuple(_parts(message.get("content"), photo))):
            raise InputError(f"a message of the {role} is empty. Fill it in or remove it.")
        conversation.append(Message(role, parts))
    if not conversation or conversation[-1].role != "user":
        raise InputError("the last message must be the user's, and any gold goes in 'answer'.")
    return tuple(conversation)


def _parts(content: Any, photo: Callable[[Any], Picture]) -> Iterator[str | Picture]:
    for part in content if isinstance(content, list | tuple) else [content]:
        match part:
            case str(text) | {"type": "text" | "input_text" | "output_text", "text": str(text)}:
                if text.strip():
                    yield text
            case {"type": "image_url" | "input_image" | "image"}:
                where = next(filter(None, map(part.get, ("image_url", "image", "url", "path"))), "")
                where = where.get("url") if isinstance(where, Mapping) else where
                if not where:
                    raise InputError("an image has no path. Give it as the url of its image_url.")
                yield photo(where)
            case {"type": "text"}:
                raise InputError("a part of type 'text' has no text. Fill it in or remove it.")
            case {"type": kind}:
                raise InputError(f"a message has a part of type {kind!r}. Keep text and photos.")
            case None:
                pass
            case _:
                raise InputError("a message's content is a text, or a list of parts with a type.")
