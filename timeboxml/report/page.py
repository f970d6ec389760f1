"""A finished HTML page, which a notebook displays and which can be saved."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from timeboxml.data.atomic import check_writable, write_text

#: The plain data that a page is made from, as it is written to JSON.
Record = dict[str, Any]
_FRAME_STYLE = "width:100%;height:720px;border:1px solid #d0d4da;resize:vertical;background:#fff"


@dataclass(frozen=True, repr=False)
class Page:
    """One self-contained HTML page. It runs no script and fetches nothing."""

    title: str
    html: str
    #: The page's main findings as plain text, which is what `print` and a terminal show.
    text: str = ""

    def save(self, path: str | Path) -> None:
        """Write the page to one HTML file.

        Parameters
        ----------
        path : str or Path
            The file, which is replaced only once the new one is complete.
        """
        check_writable(Path(path))
        write_text(Path(path), self.html)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook. Without a base of its own, a link
        # within the page would load the notebook into the frame.
        content = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe sandbox title="{escape(self.title)}" style="{_FRAME_STYLE}" '
            f'srcdoc="{escape(content)}"></iframe>'
        )

    def __repr__(self) -> str:
        return self.text or f"<{self.title}: call save(path) to write the page>"
