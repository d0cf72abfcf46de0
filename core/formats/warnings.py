"""Readers collect here what they have to tell the user about records that they took all the same."""

_MOST_SUBJECTS = 1_000


class Warnings:
    """Each subject is warned of once. Warnings decide no output, and a restart forgets them."""

    def __init__(self) -> None:
        self._subjects: set[object] = set()
        self._untold: list[str] = []
        self.records = 0  # So many have been checked against the field options.

    def is_new(self, subject: object) -> bool:
        return subject not in self._subjects and len(self._subjects) < _MOST_SUBJECTS

    def add(self, text: str, *subjects: object) -> None:
        """By default the text is its own subject."""
        if new := set(filter(self.is_new, subjects or [text])):
            self._subjects |= new
            self._untold.append(text)

    def dismiss(self, subject: object) -> None:
        self._subjects.add(subject)

    def take(self) -> list[str]:
        """Another thread may be adding some."""
        return [self._untold.pop(0) for _ in range(len(self._untold))]
