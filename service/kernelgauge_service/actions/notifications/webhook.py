"""Formats and signs a digest as a Standard Webhooks message."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from standardwebhooks import Webhook

from kernelgauge_service.actions.notifications.digests import Digest, page_url
from kernelgauge_service.catalog.projects import Project
from kernelgauge_service.storage.tables import now

_BODY_BYTES = 20_000  # what the specification asks senders to stay under
_SUBJECT_LENGTH = 200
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
    listed: list[dict[str, Any]] = []

    def render() -> str:
        omitted = len(digest.entries) - len(listed)
        return _body("alerts.changed", digest.project, commit=commit, alerts=listed, omitted=omitted)

    body = render()
    for event, alert in digest.entries:
        url = page_url(public_url, digest.project, "alerts", alert.id)
        listed.append({"event": event, **alert.model_dump(include=_ALERT_FIELDS), "url": url})
        if len((longer := render()).encode()) >= _BODY_BYTES:
            break
        body = longer
    return body


def greeting_body(project: Project) -> str:
    return _body("destination.tested", project)


def signed_headers(secret: str, message_id: str, body: str, time: datetime) -> dict[str, str]:
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(time.timestamp())),
        "webhook-signature": Webhook(secret).sign(message_id, time, body),
    }


def _body(kind: str, project: Project, **data: object) -> str:
    message = {"type": kind, "timestamp": now().isoformat(), "data": {"project": project.name, **data}}
    return json.dumps(message, ensure_ascii=False)
