"""Typed access to a section's options. Numbers are parsed as Darknet parses them, with C's atoi and atof."""

import re
from collections.abc import Collection
from typing import NoReturn

from pydarknet.darknet.cfg import Section
from pydarknet.support.diagnostics import Location, Report, model_error
from pydarknet.support.text import quoted, suggestion

_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_MAX_INTEGER = 2**31 - 1
_MAX_NUMBER = 1e30


class SectionOptions:
    def __init__(self, section: Section, report: Report) -> None:
        self.section = section
        self.report = report

    def text(self, key: str) -> str | None:
        option = self.section.options.get(key)
        return option.value if option else None

    def integer(self, key: str, default: int, least: int | None = None) -> int:
        text = self.text(key)
        value = default if text is None else self._integer(key, text)
        if least is not None and value < least:
            problem = "is missing" if text is None else f"is {value}, which is too small"
            self.refuse(key, "bad-value", f"'{key}' {problem}. Set it to {least} or more.")
        return value

    def flag(self, key: str) -> bool:
        return self.integer(key, 0) != 0

    def number(self, key: str, default: float) -> float:
        text = self.text(key)
        return default if text is None else self._number(key, text)

    def integers(self, key: str) -> list[int]:
        return [self._integer(key, item) for item in self._items(key)]

    def numbers(self, key: str) -> list[float]:
        return [self._number(key, item) for item in self._items(key)]

    def choice(self, key: str, known: Collection[str], default: str, fallback: str | None = None) -> str:
        """Return one of the `known` words. As in Darknet, another word means `fallback`, or else is an error."""
        word = self.text(key) or default
        if word in known:
            return word
        hint = suggestion(word, known) or f" Use one of: {', '.join(known)}."
        problem = f"'{quoted(word)}' is not a known value of '{key}'"
        if fallback is None:
            self.refuse(key, "bad-value", f"{problem}.{hint}")
        self.warn(key, "unknown-value", f"{problem}, so {fallback} is used, as in Darknet.{hint}")
        return fallback

    def place(self, key: str | None = None) -> Location:
        """Return the line that sets `key`, or the section's header line if the key is not set."""
        return self.section.options[key].place if key in self.section.options else self.section.place

    def warn(self, key: str | None, code: str, message: str) -> None:
        self.report.warn(self.place(key), code, message)

    def refuse(self, key: str | None, code: str, message: str) -> NoReturn:
        raise model_error(self.place(key), code, message)

    def _items(self, key: str) -> list[str]:
        text = self.text(key)
        if text is None:
            return []
        if text.endswith(","):
            self.warn(key, "trailing-comma", f"The final comma adds a 0 to '{key}', as in Darknet. Remove the comma.")
            text += "0"
        return text.split(",")

    def _integer(self, key: str, text: str) -> int:
        value = self._prefix(key, text, _INTEGER, _MAX_INTEGER)
        return int(value)

    def _number(self, key: str, text: str) -> float:
        return self._prefix(key, text, _NUMBER, _MAX_NUMBER)

    def _prefix(self, key: str, text: str, pattern: re.Pattern[str], most: float) -> float:
        """Parse the number at the start of `text`, and warn if anything follows it."""
        match = pattern.match(text)
        value = float(match[0]) if match else 0.0
        if abs(value) > most:
            self.refuse(key, "bad-value", f"'{quoted(text)}' is too large for '{key}'. The limit is {most:.10g}.")
        if not (_NUMBER.fullmatch(text) and float(text) == value):
            kind = "whole number" if pattern is _INTEGER else "number"
            message = f"'{quoted(text)}' is read as {value:.10g}, as in Darknet. Write a plain {kind}."
            self.warn(key, "malformed-number", message)
        return value
