"""The commands that make AutoML-format data sets: convert and fetch."""

from __future__ import annotations

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.api.inputs import Inputs, Training
from timeboxml.cli.labelled import read_labelled
from timeboxml.data.automl import DEFAULT_BUDGET
from timeboxml.data.openml import download
from timeboxml.data.task import Task
from timeboxml.data.writer import Labelled, safe_name, write_dataset
from timeboxml.metrics.scores import task_metric


def convert_command(given: Namespace) -> int:
    read = read_labelled(given, compact=False)
    order = Training.of(read.table, time_order=read.time_column or False).order()
    name = given.name or Path(given.table.name.removesuffix(".gz")).stem
    table = replace(read.table, matrix=read.table.matrix[order])
    data = _as_dataset(name, table, pd.Series(read.labels[order]), read.regression)
    _write(replace(data, chronological=bool(read.time_column)), given, DEFAULT_BUDGET)
    return 0


def fetch_command(given: Namespace) -> int:
    for wanted in given.names:
        fetched = download(wanted)
        for warning in fetched.warnings:
            print(f"warning: {wanted}: {warning}", file=sys.stderr)
        table, target, listing = fetched.features, fetched.target, fetched.listing
        known = np.flatnonzero(target.notna())
        features = table.iloc[known] if isinstance(table, pd.DataFrame) else table[known]
        regression = pd.api.types.is_numeric_dtype(target) and target.nunique() > 2
        data = _as_dataset(fetched.name, features, target.iloc[known], regression)
        _write(replace(data, chronological=listing.chronological), given, listing.budget)
    return 0


def _as_dataset(name: str, table: Any, target: pd.Series, regression: bool) -> Labelled:
    inputs, features, origins = Inputs.fit(table)
    task, labels, classes = Task.REGRESSION, target.to_numpy(), np.empty(0)
    if not regression:
        classes, labels = np.unique(labels, return_inverse=True)
        task = Task.BINARY if len(classes) <= 2 else Task.MULTICLASS
    return Labelled(
        safe_name(name),
        features,
        labels,
        task,
        categorical=inputs.categorical(origins),
        feature_names=list(map(str, origins or ())),
        label_names=list(map(str, classes)),
    )


def _write(data: Labelled, given: Namespace, default_budget: float) -> None:
    metric = given.metric and task_metric(given.metric, data.task is Task.REGRESSION)
    data = replace(data, metric=metric, budget=given.budget or default_budget)
    source = write_dataset(data, given.output, given.test_share, given.seed)
    print(f"Wrote {source.folder}, and its test labels to {given.output / 'reference'}")
