"""Writes api.md from the public classes' docstrings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import timeboxml

PAGE = Path(__file__).with_name("api.md")
METHODS = (
    "fit",
    "refit",
    "predict",
    "predict_proba",
    "set_threshold",
    "update",
    "forecast",
    "predict_interval",
    "evaluate",
    "explain",
    "explain_words",
    "info",
    "report",
    "save",
    "load",
    "to_onnx",
)


def markdown(documented: object, shown: set[str]) -> Iterator[str]:
    """Yield the paragraphs of a docstring. A list that is in `shown` is not repeated."""
    summary, *sections = re.split(r"^(.+)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.M)
    yield summary.strip()
    for title, body in zip(sections[::2], map(str.strip, sections[1::2])):
        yield f"**{title}**"
        if title == "Examples":
            yield f"```pycon\n{body}\n```"
        elif title == "Parameters" and inspect.isclass(documented) and body in shown:
            yield "The same as above."
        else:
            shown.add(body)
            entries = re.findall(r"^(\S.*)((?:\n +.*)*)", body, flags=re.M)
            yield "\n".join(_entry(head, " ".join(text.split())) for head, text in entries)


def _entry(head: str, text: str) -> str:
    name, _, kind = head.partition(" : ")
    return f"- `{name}`" + (f" ({kind})" if kind else "") + (f": {text}" if text else "")


def page() -> str:
    parts, shown = ["# API reference", "`docs/api.py` writes this page from the docstrings."], set()
    for name in timeboxml.__all__:
        public = getattr(timeboxml, name)
        parts += [f"## {name}", *markdown(public, shown)]
        for method in filter(lambda method: hasattr(public, method), METHODS):
            arguments = inspect.signature(getattr(public, method)).parameters.values()
            written = [str(a.replace(annotation=a.empty)) for a in arguments if a.name != "self"]
            parts += [f"### {name}.{method}({', '.join(written)})"]
            parts += markdown(getattr(public, method), shown)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_bytes(page().encode())
