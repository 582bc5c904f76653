"""Which of several alerts comes first."""

from __future__ import annotations

from kernelgauge_service.verdicts.alerts.listing import AlertMark
from kernelgauge_service.verdicts.alerts.models import Alert


def urgency(alert: Alert | AlertMark) -> tuple[bool, bool, bool, bool]:
    """Lowest first, so that improvements never hide a regression."""
    return not alert.open, alert.kind == "improvement", alert.status == "suspected", alert.kind != "failure"
