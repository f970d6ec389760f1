"""A pipeline as a standalone scikit-learn script."""

from __future__ import annotations

import inspect
from pathlib import Path
from string import Template
from typing import Any

import sklearn

from timeboxml.models.pipelines import parts
from timeboxml.models.pipelines.assembly import Assembler
from timeboxml.models.pipelines.calls import named_objects, source


def export_script(assembler: Assembler, phenotype: str) -> str:
    pipeline = assembler.pipeline(phenotype)
    used = sorted(set(named_objects(pipeline)), key=lambda item: item.__name__)
    adapters = [item for item in used if item.__module__ == parts.__name__]
    imports = {
        f"from {_module(item)} import {item.__name__}" for item in used if item not in adapters
    }
    template = Path(__file__).with_name("script.py.txt").read_text(encoding="utf-8")
    return Template(template).substitute(
        version=sklearn.__version__,
        imports="\n".join(sorted(imports)),
        task=repr(assembler.traits.task.value),
        columns=assembler.traits.columns,
        sparse=assembler.traits.has("sparse"),
        adapters="\n\n".join(map(inspect.getsource, adapters)),
        pipeline=source(pipeline, "    "),
    )


def _module(item: Any) -> str:
    name: str = item.__module__
    return name.split("._")[0] if name.startswith("sklearn.") else name
