"""Formats and signs a digest as a Standard Webhooks message."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from standardwebhooks import Webhook

from kernelgauge.text import short_sha
from kernelgauge_service.actions.notifications.digests import Digest, page_url
from kernelgauge_service.actions.notifications.rivals import RivalNotice, lead_url
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.storage.tables import now

_BODY_BYTES = 20_000  # what the specification asks senders to stay under
_SUBJECT_LENGTH = 200
_WHY_LENGTH = 500
_ALERT_FIELDS = {
    *("id", "kind", "status", "gpu", "branch", "benchmark", "commit", "base_commit", "recovered_commit"),
    *("change", "cause", "drift", "summary", "cell_count"),
}


def digest_body(digest: Digest, public_url: str | None) -> str:
    commit = {
        "sha": digest.commit,
        "subject": digest.commit_message and digest.commit_message.partition("\n")[0][:_SUBJECT_LENGTH],
        "url": page_url(public_url, digest.project, "commits", digest.commit),
    }
    alerts = (
        {"event": event, **alert.model_dump(include=_ALERT_FIELDS)}
        | {"diagnosis": diagnosis and {"outcome": diagnosis.outcome, "summary": diagnosis.summary[:_WHY_LENGTH]}}
        | {"url": page_url(public_url, digest.project, "alerts", alert.id)}
        for event, alert, diagnosis in digest.entries
    )
    return _body_with_list("alerts.changed", digest.project, "alerts", list(alerts), commit=commit)


def notice_body(notice: RivalNotice, public_url: str | None) -> str:
    overtakes = [{**one._asdict(), "url": lead_url(public_url, notice.project, one)} for one in notice.overtakes]
    return _body_with_list("lead.lost", notice.project, "overtakes", overtakes)


def _body_with_list(kind: str, project: Project, name: str, items: list[dict[str, Any]], **data: object) -> str:
    """A body with as many of the items as fit."""
    body = ""
    for count in range(len(items) + 1):
        longer = _body(kind, project, **data, **{name: items[:count]}, omitted=len(items) - count)
        if body and len(longer.encode()) >= _BODY_BYTES:
            break
        body = longer
    return body


def greeting_body(project: Project) -> str:
    return _body("destination.tested", project)


def plain_text(body: str) -> str:
    """What a message says, for people."""
    data = json.loads(body)["data"]
    lines = []
    if commit := data.get("commit"):
        lines.append(f"{data['project']} at {short_sha(commit['sha'])}: {commit['subject'] or ''}".removesuffix(": "))
    for alert in data.get("alerts", ()):
        what = f"{alert['event'].capitalize()} {alert['kind']} in {alert['benchmark']}"
        why = f". {alert['diagnosis']['summary']}" if alert.get("diagnosis") else ""
        lines.append(f"{what} on {alert['gpu']}, {alert['branch']}: {alert['summary']}{why}")
    for one in data.get("overtakes", ()):
        race = f"{one['rival']} overtook {one['provider'] or 'ours'} in {one['benchmark']}"
        lines.append(f"{race} on {one['gpu']}: {one['summary']}")
    if data.get("omitted"):
        lines.append(f"And {data['omitted']:,} more.")
    return "\n".join(lines) or f"A test of the alerts of {data['project']}."


def signed_headers(secret: str, message_id: str, body: str, time: datetime) -> dict[str, str]:
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, time, body),
    }


def _body(kind: str, project: Project, **data: object) -> str:
    message = {"type": kind, "timestamp": now().isoformat(), "data": {"project": project.name, **data}}
    return json.dumps(message, ensure_ascii=False)
