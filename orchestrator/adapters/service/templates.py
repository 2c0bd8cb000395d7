"""Fills the `{placeholders}` and `${VARIABLES}` of a path, a header or a JSON body."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias
from urllib.parse import quote

import msgspec

from data_container.errors import InputError
from data_container.tables.validation import excerpt
from orchestrator.clients.access import VARIABLE, variable

Values: TypeAlias = Mapping[str, Any]
Template: TypeAlias = Callable[[Values], Any]

_PART = re.compile(rf"{VARIABLE.pattern}|\{{(?P<name>[\w.-]+)(?::(?P<form>\w+))?\}}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LISTS = ("members", "items", "candidates", "each")


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_whole, value))
    number = int(value)
    # 007 must not become 7, nor 4.5 become 4.
    if value not in (number, str(number)):
        raise ValueError
    return number


def _iso(time_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat().replace("+00:00", "Z")


_FORMS: dict[str, tuple[Callable[[Any], Any], Collection[str] | None]] = {
    "int": (_whole, None),
    "iso": (_iso, ["time"]),
    "seconds": (lambda time_ms: time_ms // 1000, ["time"]),
    "count": (len, _LISTS),
}
"""What may follow a colon: the conversion, and the placeholders that it is limited to."""


class Templates:
    """Compiles the templates of one table, and keeps track of what they use."""

    def __init__(
        self,
        names: Collection[str],
        params: Collection[str],
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._names, self._params, self._environment = names, params, environment
        self.used: set[str] = set()
        self.secrets: list[str] = []

    def json(self, given: Any, key: str) -> Template:
        """Compiles a JSON body. A text that is one placeholder gives that value, with its type."""
        if isinstance(given, dict):
            fields = {name: self.json(each, f"{key}.{name}") for name, each in given.items()}
            return lambda values: {name: fill(values) for name, fill in fields.items()}
        if isinstance(given, list):
            entries = [self.json(each, key) for each in given]
            return lambda values: [fill(values) for fill in entries]
        if not isinstance(given, str):
            return lambda _: given
        if (alone := _PART.fullmatch(given)) and alone["name"]:
            return self._placeholder(alone, key)
        return self.text(given, key)

    def path(self, given: str, key: str) -> Template:
        if not given.startswith("/") or re.search("[{}#]", _PART.sub("", given)):
            raise InputError(f'{key} must be a path such as "/users/{{user}}?n={{k}}".')
        return self.text(given, key, _in_url, _in_url, lambda text: quote(text, "/%?=&:@+,;$[]"))

    def header(self, given: str, key: str) -> Template:
        return self.text(given, key, lambda text: quote(text, "@:/+="))

    def text(
        self,
        given: str,
        key: str,
        of_value: Callable[[str], str] = str,
        of_variable: Callable[[str], str] = str,
        of_rest: Callable[[str], str] = str,
    ) -> Template:
        """Compiles a text, with the `of_…` escapes. No part is read as a template again."""
        fixed, fills, end = [""], [], 0
        for found in _PART.finditer(given):
            fixed[-1] += of_rest(given[end : found.start()])
            end = found.end()
            if found["name"]:
                fills.append(self._placeholder(found, key))
                fixed.append("")
            else:
                self.secrets.append(secret := variable(found, key, self._environment))
                fixed[-1] += of_variable(secret)
        fixed[-1] += of_rest(given[end:])
        first, rest = fixed[0], list(zip(fills, fixed[1:], strict=True))
        return lambda values: (
            first + "".join([_as_text(fill(values), of_value) + after for fill, after in rest])
        )

    def _placeholder(self, found: re.Match[str], key: str) -> Template:
        (name, _, field), form = found["name"].partition("."), found["form"]
        if name not in self._names or (field and name not in ("properties", "context", "params")):
            known = ", ".join(f"{{{each}}}" for each in self._names)
            raise InputError(f"{key} cannot use {found[0]}. It can use: {known or 'none'}.")
        if name == "params" and field and field not in self._params:
            raise InputError(f"{key} uses {found[0]}. Give {field} a default in [params].")
        forms = [each for each, (_, names) in _FORMS.items() if names is None or name in names]
        if form and form not in forms:
            raise InputError(f"{key} cannot use {found[0]}. After the colon: {', '.join(forms)}.")
        self.used.update([name, f"{name}:{form}"] if form else [name])

        def fill(values: Values) -> Any:
            value = values.get(name)
            value = value.get(field) if field and value is not None else value
            try:
                return _FORMS[form][0](value) if form and value is not None else value
            except (ValueError, TypeError, OverflowError):
                raise InputError(
                    f"{key}: {found[0]} cannot stand for {excerpt(str(value))}. Remove :{form}."
                ) from None

        return fill


def _as_text(value: Any, escape: Callable[[str], str]) -> str:
    if isinstance(value, list):
        return ",".join(_as_text(each, escape) for each in value)
    if value is None or isinstance(value, str):
        return escape(value or "")
    return escape(msgspec.json.encode(value).decode())


def _in_url(text: str) -> str:
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="")
