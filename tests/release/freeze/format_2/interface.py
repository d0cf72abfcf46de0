"""The names on which users' programs rest."""

import inspect
import json
import logging
from importlib import import_module
from typing import Literal, get_args, get_origin

from cyclopts import App, Parameter
from models import printed
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from streams import payments

from awoe import AWOE
from awoe.core.config.limits import LIMIT_NAMES
from awoe.core.config.options import Options
from awoe.core.config.settings import DETECTORS, LEARNERS, PARAMETERS
from awoe.pipeline.cli.main import COMMANDS, READ_THE_ENVIRONMENT
from awoe.pipeline.monitoring.logs import as_json
from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.partition.partition import Inputs, Partition

TOPICS = ["topics", "--json", "--topic", "in", "--label-topic", "labels", "--group", "g"]


def choices_of(hint):
    return (
        list(get_args(hint))
        if get_origin(hint) is Literal
        else [c for h in get_args(hint) for c in choices_of(h)]
    )


def command(name):
    """Each option with the values that it must take: none for a flag."""
    app = App(default_parameter=Parameter(negative=()))
    app.default(getattr(import_module(f"awoe.pipeline.cli.{name}"), name))
    positional, for_positional, options, variables = [], [], {}, {}
    for argument in app.assemble_argument_collection():
        if argument.children or not argument.parse:
            continue
        if argument.index is not None:
            positional.append("7")
            for_positional += [one for one in argument.names if one.startswith("-")]
        for flag in (one for one in argument.names if one.startswith("-")):
            options[flag] = [] if argument.hint is bool else choices_of(argument.hint) or ["7"]
            if name in READ_THE_ENVIRONMENT and flag.startswith("--") and argument.index is None:
                variables["AWOE_" + flag[2:].upper().replace("-", "_")] = flag
    return {
        "positional": positional,
        "for_positional": for_positional,
        "options": options,
        "variables": variables,
    }


def metrics():
    """Each sample's name, with its family's type and its labels. The values of two labels are fixed too."""
    partition, collector = Partition("t", 0, {}), Metrics("g")
    values = [json.dumps(one).encode() for one in payments(10_000, without_amount_from=8_250)]
    inputs = Inputs(values, [None] * len(values), range(len(values)), range(len(values)))
    shown = collector.of(("t", 0))
    shown.start(1, shares_labels=False)
    shown.count_batch(partition.process(inputs), inputs.timestamps, 0.1)
    shown.count_snapshot(0.1)
    shown.read(partition, 1)
    shown.show_reading()
    shown.lags = {0: 0}
    (registry := CollectorRegistry()).register(collector)
    found = {}
    for family in text_string_to_metric_families(generate_latest(registry).decode()):
        for sample in family.samples:
            one = found.setdefault(sample.name, {"type": family.type, "labels": sorted(sample.labels)})
            for label in sample.labels.keys() & {"le", "outcome"}:
                one.setdefault(label, []).append(sample.labels[label])
    return found


def interface():
    defaults, methods = Options().flat(), inspect.getmembers(AWOE, inspect.isfunction)
    return {
        "commands": {name: command(name) for name in COMMANDS},
        "learners": list(LEARNERS),
        "detectors": DETECTORS,
        "--set": {name: defaults[name] for name in PARAMETERS},
        "--limit": {name: defaults[name] for name in LIMIT_NAMES},
        "keywords": [name for name in defaults if name != "key_timeout"],
        "methods": {name: list(inspect.signature(f).parameters) for name, f in methods if name[0] != "_"},
        "topics": {"arguments": TOPICS, "printed": printed(*TOPICS)},
        "log_fields": list(json.loads(as_json(logging.makeLogRecord({"levelname": "INFO"})))),
        "metrics": metrics(),
    }
