"""What users would write in the worker's place: a learner, and a join of flights and labels by id."""

from typing import Any, Protocol

import msgspec
from confluent_kafka import Message

CATEGORIES = ["carrier", "flight", "tailnum", "origin", "dest"]


class Peer(Protocol):
    def prepare(self, features: dict[str, Any]) -> Any:
        """Returns the form in which a flight is predicted, waits and is learnt."""

    def predict(self, flight: Any) -> float:
        """Returns the probability that it arrives late."""

    def learn(self, flight: Any, is_late: bool) -> None: ...


class VowpalWabbit:
    def __init__(self) -> None:
        from vowpalwabbit import Workspace

        self._model = Workspace("--loss_function logistic --link logistic -b 22 --quiet")

    def prepare(self, features: dict[str, Any]) -> str:
        words = [
            f"{name}={value}" if type(value) is str else f"{name}:{value}"
            for name, value in features.items()
            if value is not None
        ]
        return "| " + " ".join(words)

    def predict(self, flight: str) -> float:
        return float(self._model.predict(flight))

    def learn(self, flight: str, is_late: bool) -> None:
        self._model.learn(f"{1 if is_late else -1} {flight}")


class RiverForest:
    def __init__(self) -> None:
        from river.forest import ARFClassifier

        self._model: Any = ARFClassifier(n_models=10, nominal_attributes=CATEGORIES, seed=1)

    def prepare(self, features: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in features.items() if value is not None}

    def predict(self, flight: dict[str, Any]) -> float:
        return float(self._model.predict_proba_one(flight).get(True, 0))

    def learn(self, flight: dict[str, Any], is_late: bool) -> None:
        self._model.learn_one(flight, is_late)


class Join:
    """A flight and its label may come in either order, since a backlog is not read in order of time."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._flights: dict[str, Any] = {}
        self._labels: dict[str, bool] = {}

    def __call__(self, records: list[Message], labels: list[Message]) -> list[bytes | None]:
        values: list[bytes | None] = list(map(self._predict, records))
        for message in labels:
            label = msgspec.json.decode(message.value() or b"")
            if label["id"] in self._flights:
                self._peer.learn(self._flights.pop(label["id"]), label["label"] == "late")
            else:
                self._labels[label["id"]] = label["label"] == "late"
        return values

    def _predict(self, message: Message) -> bytes:
        features = msgspec.json.decode(message.value() or b"")
        id_, _ = features.pop("id"), features.pop("time")
        late = self._peer.predict(flight := self._peer.prepare(features))
        if id_ in self._labels:
            self._peer.learn(flight, self._labels.pop(id_))
        else:
            self._flights[id_] = flight
        output = {
            "id": id_,
            "prediction": "late" if late > 0.5 else "on-time",
            "probabilities": {"late": late, "on-time": 1 - late},
            "timestamp": message.timestamp()[1],
            "source": {
                "topic": message.topic(),
                "partition": message.partition(),
                "offset": message.offset(),
            },
        }
        return msgspec.json.encode(output)
