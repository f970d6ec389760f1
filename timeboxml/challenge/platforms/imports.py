"""Finding what a program's code would import that a platform's image lacks. Nothing is run."""

from __future__ import annotations

import ast
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from timeboxml.challenge.platforms.rules import IMAGE_PACKAGES

MAX_SOURCE_BYTES = 2_000_000
OLDEST_PYTHON = (3, 9)
#: The teaching kits' ingestion programs lend these to a submission.
_KIT_MODULES = ("data_io", "data_manager", "data_converter")


def import_faults(root: Path, entry: Path) -> Iterator[str]:
    """Follow the imports from `entry` through the program's own files."""
    seen, waiting = {entry}, [entry]
    while waiting:
        path = waiting.pop()
        shown = path.relative_to(root)
        if path.stat().st_size > MAX_SOURCE_BYTES:
            continue
        try:
            tree = ast.parse(path.read_bytes(), feature_version=OLDEST_PYTHON)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = getattr(error, "lineno", 1)
            yield f"{shown}, line {line}: not valid in Python 3.9; mend the syntax"
            continue
        # Our own package imports optional libraries only in functions that no platform calls.
        for line, name in _imports(tree, in_functions=shown.parts[0] != "timeboxml"):
            own = _own_files(root, path, name)
            waiting += [file for file in own if file not in seen]
            seen.update(own)
            top = name.partition(".")[0]
            if top and not _is_available(root, top) and not name.endswith(".?"):
                remedy = "drop it, guard it with try, or use an image of your own"
                yield f"{shown}, line {line}: the images have no {top}; {remedy}"


def _imports(node: ast.AST, in_functions: bool) -> Iterator[tuple[int, str]]:
    """A name ending in .? may be a module or just an attribute."""
    if isinstance(node, ast.Import):
        yield from ((node.lineno, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = "." * node.level + (node.module or "")
        yield node.lineno, base
        yield from ((node.lineno, f"{base}{'.' * bool(node.module)}{a.name}.?") for a in node.names)
    elif isinstance(node, ast.Try) and node.handlers:
        return
    elif in_functions or not isinstance(node, (ast.FunctionDef, ast.If)):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from _imports(child, in_functions)


def _own_files(root: Path, importer: Path, name: str) -> list[Path]:
    level = len(name) - len(name.lstrip("."))
    folder = importer.parents[min(level, len(importer.parents)) - 1] if level else root
    files = []
    for part in name.removesuffix(".?").lstrip(".").split("."):
        files += [folder / f"{part}.py", folder / part / "__init__.py"]
        folder = folder / part
    return [file for file in files if file.is_file() and file.is_relative_to(root)]


def _is_available(root: Path, name: str) -> bool:
    if name in IMAGE_PACKAGES or name in _KIT_MODULES or name in sys.builtin_module_names:
        return True
    library = Path(sysconfig.get_path("stdlib"))
    folders = (root, root / "lib", library, library / "lib-dynload")
    return any((folder / name).is_dir() or any(folder.glob(f"{name}.*")) for folder in folders)
