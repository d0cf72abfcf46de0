"""The shipped dashboards, and their queries as Grafana would send them."""

import json
from string import Template

from tests.support.processes import ROOT

DASHBOARDS = [json.loads(path.read_text()) for path in sorted(ROOT.glob("deploy/grafana/dashboards/*.json"))]
PANELS = {panel["title"]: panel for dashboard in DASHBOARDS for panel in dashboard["panels"]}
(DRIFT_MARKS,) = [marks["expr"] for dashboard in DASHBOARDS for marks in dashboard["annotations"]["list"]]


def filled(query, **variables):
    """The intervals are Grafana's for a 5-second scrape interval and a short time range."""
    intervals = {"__interval": "5s", "__rate_interval": "20s", "__range": "5m"}
    return Template(query).substitute(
        dict.fromkeys(("group", "topic", "marked"), ".*") | intervals | variables
    )


def query_of(title, target=0, **variables):
    return filled(PANELS[title]["targets"][target]["expr"], **variables)
