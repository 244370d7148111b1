"""A group of commands in which any other word goes to one of them."""

from typing import Any

from typer.core import TyperGroup


def group_with_fallback(command: str) -> type[TyperGroup]:
    """The word becomes that command's first argument."""

    class Group(TyperGroup):
        def resolve_command(self, ctx: Any, args: list[str]) -> Any:
            return super().resolve_command(ctx, args if args[0] in self.commands else [command, *args])

    return Group
