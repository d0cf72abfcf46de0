"""Backtests the raw flights, and saves the top of the report at a desktop's and a phone's width.

Run `python -m docs.images.draw_report` in a clone, with `chromium` on the path.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.tables.flights import raw_flights

SIZES = {"desktop": (900, 1_130), "phone": (375, 1_130)}
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

browser = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--hide-scrollbars", *OFFLINE]
if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium does not start as root without it.
    browser.append("--no-sandbox")

with TemporaryDirectory() as folder:
    known_later = ["arr_delay", "arr_time", "air_time"]  # `dep_delay` stays, so that it is warned of.
    flights = raw_flights()[:24_000].drop(columns=[*known_later, "time_hour"])
    flights.to_csv(Path(folder, "flights.csv"), index=False)
    options = ["--time-field=time", "--label-delay=3h", "--report=report.html"]
    command = [sys.executable, "-m", "awoe", "evaluate", "flights.csv", *options]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    for name, (width, height) in SIZES.items():
        # A frame sets the width, since no window is as narrow as a phone.
        frame = f'<iframe src="report.html" width="{width}" height="{height}" style="border: 0"></iframe>'
        (page := Path(folder, "frame.html")).write_text(f'<body style="margin: 0">{frame}', "utf-8")
        shot = ["--window-size=1000,1400", "--screenshot=shot.png", "--user-data-dir=profile", page.as_uri()]
        subprocess.run([*browser, *shot], cwd=folder, check=True, capture_output=True)
        with Image.open(Path(folder, "shot.png")) as image:
            small = image.crop((0, 0, width, height)).convert("RGB").quantize(256)
        small.save(Path(__file__).with_name(f"report-{name}.png"), optimize=True)
