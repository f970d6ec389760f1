"""Self-contained HTML pages: no script, and nothing to fetch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader

from timeboxml.report.evaluation import Table


class Cell(str):
    """A table's text, which a page may draw with a bar, a highlight or a line of small print."""

    bar: float | None = None
    is_marked = False
    detail = ""

    @classmethod
    def with_bar(cls, text: str, share: float) -> Cell:
        cell = cls(text)
        cell.bar = min(max(float(share), 0.0), 1.0)
        return cell

    @classmethod
    def marked(cls, text: str, is_marked: bool = True) -> Cell:
        cell = cls(text)
        cell.is_marked = is_marked
        return cell

    @classmethod
    def with_detail(cls, text: str, detail: str) -> Cell:
        cell = cls(text)
        cell.detail = detail
        return cell


@dataclass(frozen=True)
class Section:
    title: str
    facts: dict[str, str]
    remarks: list[str]
    figures: list[tuple[str, str]]
    tables: dict[str, Table]
    #: Whether the tables are the main thing, and so come before the figures.
    tables_first: bool = False
    #: Whether the tables stay closed until they are clicked.
    folded: bool = False
    #: The first paragraph. In a section without a title, it is styled as the page's conclusion.
    lead: str = ""
    warnings: Sequence[str] = ()
    #: Small print, at its end.
    notes: Sequence[str] = ()
    #: Whether all but its title stays closed until that is clicked.
    is_closed: bool = False
    #: Whether the figures keep their own width, and scroll on a narrow screen.
    has_wide_figures: bool = False

    @property
    def is_empty(self) -> bool:
        parts = self.facts, self.remarks, self.figures, self.tables, self.lead, self.warnings
        return not any(parts)


def render(title: str, sections: Sequence[Section], warnings: Sequence[str] = ()) -> str:
    templates = Environment(loader=PackageLoader("timeboxml.report", "."), autoescape=True)
    page = templates.get_template("page.html")
    return page.render(title=title, sections=sections, warnings=warnings)
