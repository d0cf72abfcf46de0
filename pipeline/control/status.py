"""A group's status comes from Kafka alone: its members, its input's ends and its workers' reports."""

import time
from collections import Counter
from contextlib import suppress
from itertools import groupby
from statistics import fmean

from msgspec import Struct

from awoe.core.errors import UserError
from awoe.pipeline.background import in_background
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.commands import Commands
from awoe.pipeline.control.formatting import description_of, name_of, now, time_of
from awoe.pipeline.control.problems import STALLED_MS, Problem, Standing, problems_of
from awoe.pipeline.kafka.membership import assignments_of
from awoe.pipeline.kafka.offsets import committed_places, stable_ends
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.recovery.positions import positions
from awoe.pipeline.state.control import Receipt, Restore
from awoe.pipeline.state.report import FiringAlarm
from awoe.pipeline.state.tail import latest_entries
from awoe.pipeline.state.topic import StateTopic

_SECOND_LOOK_SECONDS = 1.0


class ModelStatus(Struct):
    """This stands for a topic's one model, or for the models of one partition."""

    name: str
    topic: str
    model_version: str
    learner: str | None
    labels_seen: int | None
    lag: int
    scores: dict[str, float]


class CommandStatus(Struct):
    command: str
    time: str
    model_version: str | None  # It is null while the command waits, and where every partition refused it.
    details: str
    offsets: dict[str, int]  # It took effect before these, by partition.
    waiting: list[str]  # These partitions have yet to carry it out.
    refused: dict[str, str]  # These have refused it, each with its cause.


class Status(Struct):
    group: str
    workers: int
    lag: int
    label_lag: int | None
    paused: bool
    records: int
    waiting_records: int
    dead_letters: int
    labels: dict[str, int]
    scores: dict[str, float]
    models: list[ModelStatus]
    alarms: list[FiringAlarm]
    checkpoint: str | None  # Every partition has one of this time or later.
    commands: list[CommandStatus]
    problems: list[Problem]


def status_of(client: GroupClient) -> Status:
    cluster, group = client.cluster, client.job.group
    reading_commands = in_background(lambda: _commands_of(client))
    members = assignments_of(cluster, group)
    assigned = {place for places in members for place in places}
    # A group's offsets outlast a topic that it has stopped reading.
    topics = set(client.job.inputs) or {topic for topic, _ in assigned}
    places = {one for one in (*committed_places(cluster, group), *assigned) if one[0] in (topics or one[:1])}
    standings = _standings(client, places)
    if members and any(one.lag and one.report and _is_still(one.report.moved_at) for one in standings):
        time.sleep(_SECOND_LOOK_SECONDS)  # An idle worker may have got those messages only just now.
        standings = _standings(client, places)
    whole = {one.place[0] for one in standings if one.progress.spans_topic}
    starting = {place for place in assigned & places if place[0] not in whole} - {
        one.place for one in standings
    }
    if not (standings or starting):
        raise UserError(f"group {group} has no models there: check --group and --topic")
    reports = [one.report for one in standings if one.report]
    counts = sum((Counter(one.progress.counts) for one in standings), Counter[str]())
    label_lags = [one.label_lag for one in standings if one.label_lag is not None]
    if len(label_lags) > 1:  # Each partition takes the others' labels for unknown ones.
        del counts["unknown"]
    checkpoints = [one.control_state.checkpoints for one in standings if one.progress.messages]
    checkpoints = checkpoints or [one.control_state.checkpoints for one in standings]
    return Status(
        group=group,
        workers=len(members),
        lag=sum(one.lag for one in standings),
        label_lag=max(label_lags, default=None),
        paused=any(one.control_state.is_paused for one in standings),
        records=counts.pop("records", 0),
        waiting_records=sum(one.waiting_records for one in reports),
        dead_letters=counts.pop("dead_letters", 0),
        labels=dict(counts.most_common()),
        scores=mean_scores([one.scores for one in reports]),
        models=list(map(_model_status, standings)),
        alarms=[alarm for one in reports for alarm in one.alarms],
        checkpoint=time_of(min(one[-1].time for one in checkpoints))
        if checkpoints and all(checkpoints)
        else None,
        commands=_history(standings) + _waiting(standings, reading_commands.result()),
        problems=list(problems_of(client.job, len(members), standings, sorted(starting))),
    )


def mean_scores(scores: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for one in scores for name in one)
    return {name: fmean(one[name] for one in scores if name in one) for name in names}


def _is_still(moved_at: int) -> bool:
    return now() - moved_at > STALLED_MS


def _commands_of(client: GroupClient) -> Commands:
    """A group can do without a control topic, and without the right to read it."""
    with suppress(UserError):
        return Commands.read(StateTopic(client.cluster, client.job.control().name, client.job.group))
    return Commands()


def _standings(client: GroupClient, places: set[Place]) -> list[Standing]:
    stored = latest_entries(client.state, places)
    chosen = (item for item in stored.items() if item[0][0] in (client.job.inputs or item[0][:1]))
    progress = {place: found for place, one in chosen if (found := one.progress())}
    topics = {topic for place, one in progress.items() for topic, _ in positions(place, one)}
    ends = {
        (topic, number): end
        for topic, found in (find_topics(client.cluster, topics) if topics else {}).items()
        for number, end in enumerate(stable_ends(client.cluster, topic, range(found.partitions)))
    }
    standings = []
    for place, one in progress.items():
        lags = Counter[str]()
        for own, offset in positions(place, one).items():
            lags[own[0]] += max(ends.get(own, 0) - offset, 0)
        label_lag = lags[one.labels.topic] if one.labels else None
        entries = stored[place]
        standings.append(
            Standing(place, one, entries.control_state(), entries.report(), lags[place[0]], label_lag)
        )
    return standings


def _model_status(one: Standing) -> ModelStatus:
    report, version = one.report, one.control_state.version
    learner, labels_seen = (report.learner, report.labels_seen) if report else (None, None)
    return ModelStatus(
        one.name, one.place[0], version, learner, labels_seen, one.lag, report.scores if report else {}
    )


def _history(standings: list[Standing]) -> list[CommandStatus]:
    by_id: dict[str, list[tuple[Place, Receipt]]] = {}
    receipts = ((one.place, receipt) for one in standings for receipt in one.control_state.history)
    for place, receipt in sorted(receipts, key=lambda pair: pair[1].time):
        by_id.setdefault(receipt.id, []).append((place, receipt))
    return list(map(_carried_out, by_id.values()))


def _carried_out(receipts: list[tuple[Place, Receipt]]) -> CommandStatus:
    done, first = [pair for pair in receipts if not pair[1].refusal], receipts[0][1]
    offsets = {
        name_of(one): at for place, each in done for one, at in positions(place, each.progress).items()
    }
    return CommandStatus(
        command=first.command,
        time=time_of(first.time),
        model_version=done[0][1].version if done else None,
        details=description_of(done[0][1]) if done else "",
        offsets=dict(sorted(offsets.items())),
        waiting=[],
        refused={name_of(place): one.refusal for place, one in receipts if one.refusal},
    )


def _waiting(standings: list[Standing], commands: Commands) -> list[CommandStatus]:
    due = sorted(
        (command.time, command.id, one.name, command)
        for one in standings
        for _, command in commands.due(one.place, one.control_state)
    )
    found = []
    for _, group in groupby(due, lambda row: row[1]):
        _, _, names, (command, *_) = zip(*group, strict=True)
        name, details = ("restore", command.source) if isinstance(command, Restore) else ("set", "")
        found.append(CommandStatus(name, time_of(command.time), None, details, {}, list(names), {}))
    return found
