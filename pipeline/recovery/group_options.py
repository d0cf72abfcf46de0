"""New models inherit the options that their group already has."""

from collections.abc import Mapping
from contextlib import suppress

from awoe.core.config.options import SETTING_NAMES, Given
from awoe.core.model.saved import with_fallbacks
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import Manifest
from awoe.pipeline.state.snapshot import Stored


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
