"""The compiled step predicts, scores, watches for drift and learns, as the row's mode asks."""

from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.maths import first_greatest
from awoe.core.compiled.state import State, integer, part
from awoe.core.config.settings import Settings
from awoe.core.detectors.detector import Detector
from awoe.core.features.row import (
    ALARM,
    ANY_CLASS,
    BOTH,
    DONE,
    HELD,
    LATE,
    LEARN,
    NEEDS_ROOM,
    NO_CLASS,
    PEEK,
    PREDICT,
    Row,
)
from awoe.core.learners.base import Learner
from awoe.core.scores.scoreboard import Scoreboard


class Evaluator(State):
    """It scores a learner's predictions, and watches them for drift."""

    labels_seen: int = integer("labels_seen")
    scoreboard: Scoreboard = part(Scoreboard, "scoreboard")
    detector: Detector = part(Detector, "detector")

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.scoreboard = Scoreboard(recent_labels=settings.recent_labels)
        self.detector = Detector(settings)


@inlined
def _publish(learner: Learner) -> int:
    classes, support = learner.row.classes, learner.row.support
    learner.predict()
    whole = 0.0
    for label in range(classes):
        whole += support[label]
    for label in range(classes):
        support[label] = support[label] / whole if whole > 0 else 1 / classes
        learner.row.probabilities[label] = support[label]
    return first_greatest(support, classes)


@inlined
def _apply_threshold(row: Row) -> None:
    likeliest, chosen, probabilities = row.prediction, row.threshold_class, row.probabilities
    if probabilities[chosen] < row.threshold:
        if likeliest != chosen:
            return
        for label in range(row.classes):
            if label != likeliest and (chosen == likeliest or probabilities[label] > probabilities[chosen]):
                chosen = label
    if chosen != likeliest:
        row.prediction, row.overruled = chosen, likeliest


@inlined
def _predict(learner: Learner, labels_seen: int) -> bool:
    """Does all that must not know the label. Returns whether the prediction is held for an explanation."""
    row, mode = learner.row, learner.row.mode
    row.read(row.values)
    row.is_late, row.will_wait = mode == LATE, mode == PREDICT
    row.is_predicted = mode not in (LEARN, LATE) and labels_seen > 0
    row.prediction, row.labels_seen, row.cached_read = -1, labels_seen, 0
    if mode != LATE:
        row.cached_count, row.overruled = 0, NO_CLASS
    row.changes += mode != PEEK
    learner.read()
    if row.is_predicted:
        row.prediction = _publish(learner)
        if row.threshold_class != NO_CLASS:
            _apply_threshold(row)
        if row.held_class in (row.prediction, ANY_CLASS):
            return True
    elif mode not in (PREDICT, PEEK):
        learner.recall()
    if mode not in (LATE, PEEK):
        learner.arrive()
    return False


@entry
def step(learner: Learner, evaluator: Evaluator) -> int:
    row, mode, label = learner.row, learner.row.mode, learner.row.label
    if mode != PEEK and not learner.has_room():
        return NEEDS_ROOM

    row.label = -1  # The learner cannot see the label while it predicts.
    is_held, row.label = _predict(learner, evaluator.labels_seen), label
    if is_held or mode in (PREDICT, PEEK):
        return HELD if is_held else DONE

    has_drifted = False
    if mode != LEARN:
        prediction = row.prediction if mode == BOTH else row.published
        evaluator.scoreboard.add(label, prediction)
        if prediction >= 0:  # A null prediction says nothing of drift.
            likeliest = prediction if row.overruled == NO_CLASS else row.overruled
            has_drifted = evaluator.detector.add(likeliest != label)  # A threshold changes nothing learnt.
    if not row.is_paused:
        learner.summaries.observe(row)
        learner.learn(label, has_drifted)
        evaluator.labels_seen += 1
    return ALARM if has_drifted else DONE
