"""This is the Online Accuracy Updated Ensemble (Brzezinski and Stefanowski, 2014).

It weighs its members as AWOE does, but its candidate has no vote, and only the end of a window promotes it.
"""

from awoe.core.compiled.jit import kernel
from awoe.core.learners.awoe import Awoe


class Oaue(Awoe):
    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.score_and_train(label)
        if self.buffered == self.buffer_size:
            candidate = self.online
            self.promote_online()
            self.errors.forget(candidate)  # A member is judged from when it joins.
            self.weights[candidate] = self.errors.flawless_weight(self.row.classes)
        if self.started > 1:  # Until it has a member, the candidate answers.
            self.weights[self.online] = 0
