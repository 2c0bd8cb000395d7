"""Offers declared options as a command's flags. Typer splits the words; the config checks them."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from orchestrator.config.build import resolve
from orchestrator.config.option import REQUIRED, Option, Options, option, option_of, options_of

Json = Annotated[bool, option("Print JSON, and nothing else, on standard output.", "--json")]
Host = Annotated[str, option("The address to listen on; 0.0.0.0 for all, as in a container.")]
Port = Annotated[int, option("The port to listen on.", min=0, max=65535)]
AllowHost = Annotated[
    list[str] | None,
    option("Another name that it may be reached by, besides localhost.", metavar="NAME"),
]


class PlainCommand(TyperCommand):
    """A command whose help shows no Python types, and no braces around its arguments."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]


class PlainGroup(TyperGroup):
    """A group of commands whose help shows no Python types."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _AsTyped:
    """Stands for Typer's check that text is text, for which it would import Pydantic."""

    def coerce(self, value: Any, **where: Any) -> Any:
        return value


def _without_types(parameters: list[Any]) -> list[Any]:
    for each in parameters:
        # Typer has no settings for these.
        vars(each)["get_runtime_param"] = _AsTyped
        if isinstance(each, TyperArgument) or each.metavar is None:
            vars(each)["display_type_rich"] = lambda ctx: None
    return parameters


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps for Typer a function whose parameters are options, or sets of options."""
    parameters = inspect.signature(command).parameters.values()
    sets = {each.name: each.annotation for each in parameters if isinstance(each.annotation, type)}
    options = [
        declared
        for each in parameters
        for declared in (options_of(each.annotation) if each.name in sets else [option_of(each)])
    ]

    @functools.wraps(command)
    def invoke(context: typer.Context, **typed: Any) -> None:
        given = {each.key: typed[each.name] for each in options if _is_given(context, each.name)}
        checked = resolve(options, given, _long_names(context))
        built = {name: _build(kind, checked) for name, kind in sets.items()}
        command(**{each.name: (checked | built)[each.name] for each in parameters})

    flat = [_keyword("context", typer.Context), *map(_for_typer, options)]
    invoke.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    invoke.__annotations__ = {each.name: each.annotation for each in flat}
    return invoke


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _long_names(context: typer.Context) -> set[str]:
    """Lists the options of every command."""
    commands = getattr(context.find_root().command, "commands", {}).values()
    flags = (flag for command in commands for each in command.params for flag in each.opts)
    return {flag.removeprefix("--") for flag in flags if flag.startswith("--")}


def _build(kind: type[Options], checked: dict[str, Any]) -> Options:
    return kind(**{each.name: checked[each.name] for each in options_of(kind)})


def _for_typer(declared: Option) -> inspect.Parameter:
    kind: Any = list[str] if declared.repeatable else bool if declared.type is bool else str
    is_required = declared.default is REQUIRED
    if declared.positional:
        argument = typer.Argument(metavar=declared.metavar, help=declared.help)
        return _keyword(declared.name, Annotated[kind, argument], declared.default)
    flag = typer.Option(
        *declared.flags,
        # Typer must not require it, since the config file may give it.
        help=declared.help + " Required." * is_required,
        metavar=declared.metavar or _metavar(declared),
        rich_help_panel=declared.panel,
        envvar=declared.envvar,
    )
    is_shown = kind is str and declared.default not in (REQUIRED, None, (), "")
    default = declared.show(declared.default) if is_shown else False if kind is bool else None
    return _keyword(declared.name, Annotated[kind | None, flag], default)


def _metavar(declared: Option) -> str:
    by_type = {bool: " ", str: "TEXT", Path: "FILE"}
    return "|".join(declared.choices) or by_type.get(declared.type, "N")


def _keyword(name: str, annotation: Any, default: Any = REQUIRED) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)
