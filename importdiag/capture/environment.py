"""Describes the environment that a target ran in."""

from __future__ import annotations

from importdiag.model.environment import Environment
from importdiag.model.report import Report
from importdiag.model.target import Settings


def describe_environment(report: Report, settings: Settings) -> Environment:
    return Environment()
