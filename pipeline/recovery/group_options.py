"""New models inherit the options that their group already has, and a command's go before a worker's."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from awoe.core.config.options import SETTING_NAMES, Given
from awoe.core.model.saved import with_fallbacks
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import Manifest
from awoe.pipeline.state.snapshot import Stored

_MOST_VALUES = 8  # A rolling restart or a rollback may bring an earlier command line back.


def manifests_of(summaries: Mapping[Place, Stored], topic: str) -> dict[int, Manifest]:
    """Returns the readable manifests by partition. A partition's own recovery reports a damaged one."""
    manifests = {}
    for (name, number), stored in sorted(summaries.items()):
        with suppress(UnreadableState):
            if name == topic:
                manifests[number] = stored.manifest()
    return manifests


def group_manifest(manifests: Mapping[int, Manifest], partition: int) -> Manifest | None:
    """Returns the manifest whose options hold for a partition: its own, or else a sibling's.

    Models that are in use go before those that a reset has discarded, and they decide whether the topic
    has one model.
    """
    if not manifests:
        return None
    first = max(manifests.values(), key=lambda one: one.progress.has_snapshot)
    own = manifests.get(partition, first)
    return first if "topic" in (first.options["model_per"], own.options["model_per"]) else own


def inherited(saved: Manifest | None, given: Given, from_file: bool) -> Given:
    """Given options go before the group's. A model file brings its own learner and settings."""
    options = dict(saved.options if saved else {})
    if saved:
        given = with_fallbacks(given, options.get("fallback_field", ()))
    dropped = list(SETTING_NAMES if from_file else ())
    if given.get("model_per", "key") != "key":
        dropped.append("key_timeout")
    if given.get("label_timeout") == "none":
        dropped.append("default_label")
    return {**{name: value for name, value in options.items() if name not in dropped}, **given}


def up_to_date(given: Given, control_state: ControlState) -> Given:
    """A worker restarts with its old options. This leaves out those that a command has changed since."""
    changed, earlier = control_state.changed_options, control_state.worker_options
    return {
        name: one for name, one in given.items() if not (name in changed and one in earlier.get(name, ()))
    }


def started_with(control_state: ControlState, job: Job) -> ControlState:
    """Notes a worker's options. Those for explanations decide nothing, so they replace the saved ones."""
    noted = dict(control_state.worker_options)
    for name, value in {**job.given, **job.explaining}.items():
        noted[name] = [*(one for one in noted.get(name, ()) if one != value), value][-_MOST_VALUES:]
    state = replace(control_state, worker_options=noted, **up_to_date(job.explaining, control_state))
    return state if state.explain else replace(state, explain_class=None)
