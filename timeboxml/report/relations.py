"""The drawing of a model's tables and their relations."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from timeboxml.related.relations import MAIN
from timeboxml.report.plots import BLUE, GREY, short_label

if TYPE_CHECKING:
    from timeboxml.related.flattening import Flattening
    from timeboxml.related.schema import DatabaseSchema

_COLUMN_INCHES, _ROW_INCHES = 1.9, 0.75


def draw_relations(axes: Any, related: Flattening) -> None:
    """Draw a box for each table, further right the further it is from the main table."""
    schema, boxes = related.schema, {}
    layers = _by_distance(schema)
    height = max(map(len, layers))
    axes.figure.set_size_inches(_COLUMN_INCHES * max(len(layers), 3), _ROW_INCHES * (height + 0.3))
    for x, layer in enumerate(layers):
        for at, name in enumerate(layer):
            features = sum(feature.table == name for feature in related.features)
            used = f", {features} feature{'s' if features > 1 else ''}" if features else ""
            size = f"{schema.tables[name].rows:,} rows{used}"
            colour = "#dbe7f3" if name == MAIN else "white"
            boxes[name] = axes.text(
                x,
                (at + 0.5) / len(layer),
                "\n".join([short_label(name), size, short_label(schema.time_text(name))]),
                ha="center",
                va="center",
                fontsize=8,
                bbox={"boxstyle": "round", "facecolor": colour, "edgecolor": BLUE},
            )
    for child, parent in dict.fromkeys((r.child, r.parent) for r in schema.relations):
        start, end = boxes[child], boxes[parent]
        bend = 0.4 if start.get_position()[0] == end.get_position()[0] else 0
        arrow = {"arrowstyle": "-|>", "color": GREY, "connectionstyle": f"arc3,rad={bend}"}
        ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
        axes.annotate("", end.get_position(), start.get_position(), arrowprops=arrow | ends)
    axes.set(xlim=(-0.5, len(layers) - 0.5), ylim=(1, 0))
    axes.set_axis_off()


def _by_distance(schema: DatabaseSchema) -> list[list[str]]:
    neighbours = defaultdict(list)
    for relation in schema.relations:
        neighbours[relation.child].append(relation.parent)
        neighbours[relation.parent].append(relation.child)
    layers, seen = [[MAIN]], {MAIN}
    while layer := [n for name in layers[-1] for n in neighbours[name] if n not in seen]:
        layers.append(list(dict.fromkeys(layer)))
        seen.update(layer)
    return layers
