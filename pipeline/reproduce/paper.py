"""The figures printed by Sun, Wang, Liu, Du and Yuan (2016), doi:10.1155/2016/4218973, to set beside ours."""

STREAMS = {
    "hyperplane": "HyperPlane",
    "sea": "SEA",
    "led": "LED",
    "waveform": "Waveform",
    "covertype": "Covertype",
    "poker": "Poker",
    "electricity": "Electricity",
}
LEARNERS = ("awe", "aue2", "dwm", "lev", "oaue", "awoe")
DETECTORS = ("ddm", "eddm", "adwin", "entropy")

Figures = dict[str, dict[str, float]]  # The keys are a stream, and then a learner or detector.


def _table(columns: tuple[str, ...], **rows: tuple[float, ...]) -> Figures:
    return {stream: dict(zip(columns, row, strict=True)) for stream, row in rows.items()}


FALSE_POSITIVE_RATES = _table(  # Table 1
    DETECTORS,
    hyperplane=(0.2572, 0.1027, 0.1134, 0.2044),
    sea=(0.0406, 0.1127, 0.3940, 0.1004),
    led=(0.4177, 0.4133, 0.3062, 0.2059),
)
FALSE_NEGATIVE_RATES = _table(  # Table 2
    DETECTORS,
    hyperplane=(0.0304, 0.0020, 0.1031, 0.0973),
    sea=(0.0093, 0.0176, 0.0342, 0.0045),
    led=(0.3211, 0.2274, 0.2154, 0.1178),
)
ACCURACY_PERCENT = _table(  # Table 3
    LEARNERS,
    hyperplane=(91.67, 89.12, 81.36, 80.21, 84.25, 86.04),
    sea=(79.59, 80.81, 87.10, 88.93, 86.85, 89.12),
    led=(52.29, 53.41, 53.27, 55.89, 53.47, 57.78),
    waveform=(83.32, 82.46, 82.53, 83.64, 82.17, 82.25),
    covertype=(78.74, 88.14, 85.52, 90.37, 89.54, 95.26),
    poker=(62.22, 71.06, 75.51, 80.20, 86.74, 80.45),
    electricity=(70.84, 77.34, 90.10, 91.02, 87.71, 88.96),
)
SECONDS = _table(  # Table 4
    LEARNERS,
    hyperplane=(33.34, 48.11, 25.33, 765.03, 45.54, 22.90),
    sea=(10.75, 11.64, 52.23, 82.29, 14.60, 12.62),
    led=(53.54, 43.35, 12.11, 31.34, 36.01, 33.23),
    waveform=(6.79, 7.45, 4.31, 14.56, 15.47, 5.84),
    covertype=(338.94, 130.42, 140.24, 884.41, 106.89, 221.80),
    poker=(147.81, 58.69, 156.41, 1247.79, 51.79, 68.92),
    electricity=(14.94, 10.03, 7.14, 28.89, 8.22, 18.94),
)
MEGABYTES = _table(  # Table 5
    LEARNERS,
    hyperplane=(1.22, 1.30, 0.16, 5.91, 2.87, 3.03),
    sea=(0.71, 1.76, 0.07, 67.30, 6.83, 1.14),
    led=(0.61, 0.22, 0.04, 1.76, 0.62, 0.23),
    waveform=(5.05, 6.49, 6.78, 480.29, 50.71, 6.37),
    covertype=(3.12, 1.05, 8.27, 6.75, 3.09, 0.60),
    poker=(0.27, 0.20, 0.31, 1.23, 3.46, 0.26),
    electricity=(0.91, 0.24, 0.30, 0.46, 1.54, 0.63),
)
