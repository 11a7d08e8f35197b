"""Puts arguments that come by position, by name or by default in the parameters' order."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from baton._errors import ArgumentError
from baton._layout import Signature, undress


class Parameters:
    def __init__(self, owner: str, typed: Sequence[tuple[str, str]], signature: Signature) -> None:
        self.owner = owner
        self.typed = typed
        self.signature = signature
        self.names = [name for name, _ in typed]
        optional = {name: None for name, text in typed if text.startswith("Option[")}
        self.defaults = optional | dict(signature.defaults)
        self.layouts = [signature.arguments.get(name) for name in self.names]
        # So many positional arguments need no arranging.
        self.plain_count = -1 if any(self.layouts) else len(typed)

    def without(self, names: Collection[str]) -> Parameters:
        rest = [pair for pair in self.typed if pair[0] not in names]
        return Parameters(self.owner, rest, self.signature)

    def arrange(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], options: Collection[str] = ()
    ) -> tuple[Any, ...]:
        """Takes what it uses out of `kwargs`, where only `options` may remain."""
        if len(args) > len(self.names):
            raise self.error(f"got {len(args)} argument{'s' * (len(args) != 1)}")
        arguments = list(args)
        missing = []
        for name in self.names[len(args) :]:
            if name in kwargs:
                arguments.append(kwargs.pop(name))
            elif name in self.defaults:
                arguments.append(self.defaults[name])
            else:
                missing.append(name)
        for name in kwargs:
            if name not in options:
                twice = name in self.names
                raise self.error(f"got `{name}` twice" if twice else f"has no parameter `{name}`")
        if missing:
            raise self.error(f"got no argument for `{'`, `'.join(missing)}`")
        if self.plain_count >= 0:
            return tuple(arguments)
        return tuple(map(undress, self.layouts, arguments, self.names))

    def error(self, what: str) -> ArgumentError:
        return ArgumentError(f"@{self.owner} {what}; it takes ({', '.join(self.names)})")
