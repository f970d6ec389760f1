"""The parts of an .xlsx file, for what openpyxl cannot do in constant memory or without loss."""

from __future__ import annotations

import posixpath
import shutil
from typing import IO, Any
from xml.dom import minidom
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_TYPES = "[Content_Types].xml"
_SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
#: The children of a workbook that must follow calcPr.
_AFTER_CALCULATION = (
    *("oleSize", "customWorkbookViews", "pivotCaches", "smartTagPr", "smartTagTypes"),
    *("webPublishing", "fileRecoveryPr", "webPublishObjects", "extLst"),
)


class Workbook:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self._parsed: dict[str, Any] = {}
        self._main = self._target("", self._relations("", "officeDocument")[0])
        self.namespace = self._xml(self._main).documentElement.namespaceURI

    def has_flag(self, tag: str, name: str) -> bool:
        return any(node.getAttribute(name) in ("1", "true") for node in self._all(self._main, tag))

    def sheet_part(self, title: str) -> str | None:
        """The name of a sheet's XML in the archive. Titles are unique whatever their case."""
        for sheet in self._all(self._main, "sheet"):
            if sheet.getAttribute("name").casefold() == title.casefold():
                links = {link.getAttribute("Id"): link for link in self._relations(self._main)}
                return self._target(self._main, links[_link_of(sheet).value])
        return None

    def date_styles(self, formats: tuple[int, ...]) -> list[int]:
        """The number of a cell style for each built-in number format. Adds those that lack."""
        part = self._target(self._main, self._relations(self._main, "styles")[0])
        [styles], numbers = self._all(part, "cellXfs"), []
        for number in formats:
            wanted = {"numFmtId": str(number), "applyNumberFormat": "1"}
            wanted.update(dict.fromkeys(("fontId", "fillId", "borderId"), "0"))
            known = [dict(xf.attributes.items()) for xf in styles.getElementsByTagNameNS("*", "xf")]
            if wanted not in known:
                known.append(wanted)
                styles.appendChild(_element(styles, "xf", **wanted))
                styles.setAttribute("count", str(len(known)))
            numbers.append(known.index(wanted))
        return numbers

    def save(self, file: IO[bytes], title: str, sheet: IO[bytes]) -> None:
        """Write a copy in which `sheet` is the XML of the sheet `title`, be that new or not."""
        if part := self.sheet_part(title):
            dropped = {part, _relations_part(part), *self._recalculate()}
        else:
            part, dropped = self._add_sheet(title), set()
        with ZipFile(file, "w", ZIP_DEFLATED) as copy:
            for entry in self.archive.infolist():
                if entry.filename in dropped:
                    continue
                if entry.filename in self._parsed:
                    copy.writestr(entry.filename, self._parsed[entry.filename].toxml("UTF-8"))
                else:
                    with self.archive.open(entry) as content:
                        _store(copy, entry.filename, content, entry.file_size)
            size = sheet.seek(0, 2)
            sheet.seek(0)
            _store(copy, part, sheet, size)

    def _add_sheet(self, title: str) -> str:
        sheets, links = self._all(self._main, "sheet"), self._relations(self._main)
        folder, number = posixpath.dirname(self._main), 1
        taken = {name.lower() for name in self.archive.namelist()}
        while (part := posixpath.join(folder, f"worksheets/sheet{number}.xml")).lower() in taken:
            number += 1
        key = max((link.getAttribute("Id") for link in links), key=len) + "0"
        kind = f"{_link_of(sheets[0]).namespaceURI}/worksheet"
        target = f"worksheets/sheet{number}.xml"
        root = links[0].parentNode
        root.appendChild(_element(root, "Relationship", Id=key, Type=kind, Target=target))
        root = self._xml(_TYPES).documentElement
        root.appendChild(_element(root, "Override", PartName=f"/{part}", ContentType=_SHEET_TYPE))
        sheet = sheets[0].parentNode.appendChild(sheets[0].cloneNode(False))
        last = max(int(other.getAttribute("sheetId")) for other in sheets)
        for name, value in {"name": title, "sheetId": str(last + 1), "state": "visible"}.items():
            sheet.setAttribute(name, value)
        _link_of(sheet).value = key
        return part

    def _recalculate(self) -> list[str]:
        """Have formulas that use the new sheet computed anew. Returns the parts that are outdated.

        Excel calls a file damaged if its calculation chain lists a formula that is gone.
        """
        root = self._xml(self._main).documentElement
        if not self._all(self._main, "calcPr"):
            later = (node for node in root.childNodes if node.localName in _AFTER_CALCULATION)
            root.insertBefore(_element(root, "calcPr"), next(later, None))
        self._all(self._main, "calcPr")[0].setAttribute("fullCalcOnLoad", "1")
        links = self._relations(self._main, "calcChain")
        parts = [self._target(self._main, link) for link in links]
        types = [
            n for n in self._all(_TYPES, "Override") if n.getAttribute("PartName")[1:] in parts
        ]
        for node in (*links, *types):
            node.parentNode.removeChild(node)
        return parts

    def _xml(self, part: str) -> Any:
        # ElementTree would rename the prefixes that Excel's Ignorable attribute lists.
        if part not in self._parsed:
            self._parsed[part] = minidom.parseString(self.archive.read(part))
        return self._parsed[part]

    def _all(self, part: str, tag: str) -> list[Any]:
        document = self._xml(part)
        return list(document.getElementsByTagNameNS(document.documentElement.namespaceURI, tag))

    def _relations(self, part: str, kind: str = "") -> list[Any]:
        links = self._all(_relations_part(part), "Relationship")
        return [link for link in links if link.getAttribute("Type").endswith(kind)]

    @staticmethod
    def _target(part: str, link: Any) -> str:
        path = posixpath.join("/", posixpath.dirname(part), link.getAttribute("Target"))
        return posixpath.normpath(path).lstrip("/")


def _relations_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _link_of(sheet: Any) -> Any:
    return next(item for item in sheet.attributes.values() if item.localName == "id")


def _element(parent: Any, tag: str, **attributes: str) -> Any:
    name = f"{parent.prefix}:{tag}" if parent.prefix else tag
    element = parent.ownerDocument.createElementNS(parent.namespaceURI, name)
    for key, value in attributes.items():
        element.setAttribute(key, value)
    return element


def _store(archive: ZipFile, name: str, content: IO[bytes], size: int) -> None:
    entry = ZipInfo(name)
    entry.file_size, entry.compress_type = size, ZIP_DEFLATED
    with archive.open(entry, "w") as member:
        shutil.copyfileobj(content, member)
