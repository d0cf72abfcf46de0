"""Counts late labels' delays, and says which labels are held. The rule that judges the counts is shared."""

from math import inf, log

import numpy as np


class Holding:
    def __init__(self):
        self.classes, self.labels, self.latest = [], 0, None
        self.delays, self.totals, self.spans = np.zeros((8, 256)), np.zeros(8), np.zeros(8)
        self.is_quick, self.is_holding, self.is_presuming = np.zeros(8, bool), False, False
        self.halved_at = self.commonest = self.age = self.least_labels = 0
        self.until_review, self.cursor, self.cursor_end, self.held_end = 1, 0, 0, 0

    def note_label(self, wait, plain, waiting):
        """Returns the label's group."""
        if plain not in self.classes and len(self.classes) < 8:
            self.classes.append(plain)
        group = self.classes.index(plain) if plain in self.classes else 7
        self.groups, self.labels = len(self.classes), self.labels + 1
        if self.labels == 1:
            self.latest, self.is_young = [waiting.queue[0].number] * 8, 2 * len(waiting.queue) > waiting.added
        self.delays[group, int(16 * log(waiting.added - wait.number))] += 1 / wait.share
        self.totals[group] += 1 / wait.share
        self.spans[group] += max(wait.number + 1 - self.latest[group], 0)
        self.latest[group] = max(wait.number + 1, self.latest[group])
        self.until_review = 0 if self.totals[group] < 32 * (1 / wait.share) else self.until_review - 1
        if self.totals[1:].sum() < 3 and self.is_young:
            overtaken, was_holding = self.spans[0] - self.totals[0], self.is_holding
            self.is_holding = self.is_quick[: self.groups] = overtaken >= 16 + self.totals[0] / 64
            self.age = inf if self.is_holding else 0
            if not self.is_holding or overtaken < self.totals[0]:
                self.least_labels = 0
            elif not was_holding:
                self.least_labels = self.labels - 1
        self.cursor_end = min(waiting.added - self.age, inf if self.is_presuming else self.held_end)
        return group

    def due_with(self, wait, group, queue):
        """Returns the records to learn now that this one has its label."""
        if wait.number < self.cursor:
            return [wait]
        if self.is_quick[group]:
            self.held_end = max(self.held_end, wait.number + 1)
            return []
        due = [wait]
        for later in queue[queue.index(wait) + 1 :]:
            if later.label is None or later.number - due[-1].number > 256:
                break
            due.append(later)
        return due
