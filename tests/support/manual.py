"""The manual's examples, and the files and records that they speak of."""

import json
import random
import re
import shlex
from datetime import UTC, datetime, timedelta

import pandas as pd
from confluent_kafka import Producer

from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
START = datetime(2025, 1, 1, tzinfo=UTC)


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_of(page):
    lines = "".join(blocks_of(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def payments(count):
    rng = random.Random(0)
    for n in range(count):
        amount, paid_at = round(rng.lognormvariate(4, 1), 2), START + timedelta(minutes=30 * n)
        yield {
            "paid_at": paid_at.isoformat(),
            "settled_at": (paid_at + timedelta(hours=rng.randint(1, 48))).isoformat(),
            "card": f"c{rng.randrange(50)}",
            "account": f"a{rng.randrange(5)}",
            "amount": amount,
            "country": rng.choice(["DE", "FR", "US"]),
            "risk": round(rng.random(), 3),
            "is_fraud": "fraud" if rng.random() < (0.6 if amount > 200 else 0.03) else "ok",
        }


def trips(count):
    rng = random.Random(0)
    for n in range(count):
        miles, started = round(rng.uniform(1, 20), 1), START + timedelta(minutes=n)
        minutes = round(miles * rng.uniform(2, 4), 1)
        times = {"started": started.isoformat(), "ended": (started + timedelta(minutes=minutes)).isoformat()}
        yield times | {"miles": miles, "zone": rng.choice("abc"), "minutes": minutes}


def tickets(count):
    rng, queues = random.Random(0), {"refund": "billing", "password": "accounts"}
    for n in range(count):
        word = rng.choice(list(queues))
        yield {"subject": f"please help with my {word} for order {n}", "queue": queues[word]}


def write_files(folder, count=2_000):
    table = pd.DataFrame(payments(count))
    table.to_csv(folder / "payments.csv", index=False)
    history = table.drop(columns="settled_at")
    history.rename(columns={"paid_at": "time"}).to_csv(folder / "history.csv", index=False)
    history.drop(columns="paid_at").to_parquet(folder / "last-year.parquet")
    (folder / "days").mkdir()
    history[: count // 2].to_parquet(folder / "days/1.parquet", index=False)
    history[count // 2 :].to_parquet(folder / "days/2.parquet", index=False)
    pd.DataFrame(trips(count)).to_csv(folder / "trips.csv", index=False)
    pd.DataFrame(tickets(count)).to_csv(folder / "tickets.csv", index=False)


def send_records(servers, topic, count=500):
    rows, label = (trips(count), "minutes") if topic.startswith("trips") else (payments(count), "is_fraud")
    producer = Producer({"bootstrap.servers": servers})
    for row in rows:
        fields = {name: row[name] for name in ("card", "amount", "country", "miles", "zone") if name in row}
        producer.produce(topic, json.dumps(fields | {"label": row[label]}))
    assert not producer.flush(60)
