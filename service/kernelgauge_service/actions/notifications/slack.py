"""Formats a digest as a Slack message. Names from users go in code spans, where they can neither ping nor format."""

from __future__ import annotations

import html
import json
import re
from collections import Counter

from kernelgauge.text import counted, short_sha
from kernelgauge_service.actions.notifications.digests import Digest, DigestEntry, page_url
from kernelgauge_service.actions.notifications.rivals import RivalNotice, lead_url
from kernelgauge_service.catalog.projects import Project

# A section holds 3,000 characters, and a message 50 blocks and 40,000 characters.
_MOST_ALERTS = 15
_NAME_LENGTH = 150
_SENTENCE_LENGTH = 500
_URL_LENGTH = 1000


def digest_body(digest: Digest, public_url: str | None) -> str:
    counts = Counter("recovered alert" if entry.event == "recovered" else entry.alert.kind for entry in digest.entries)
    tally = ", ".join(counted(count, noun) for noun, count in counts.items())
    headline = f"{_code(digest.project.name)} at {_sha(digest.commit)}: {tally}"
    subject = _code((digest.commit_message or "").partition("\n")[0], _SENTENCE_LENGTH)
    link = _link(page_url(public_url, digest.project, "commits", digest.commit), "commit")
    sections = [f"{headline}{link}\n{subject}".strip()]
    for entry in digest.entries[:_MOST_ALERTS]:
        sections.append(_describe(entry, page_url(public_url, digest.project, "alerts", entry.alert.id)))
    if left_out := len(digest.entries[_MOST_ALERTS:]):
        sections.append(f"And {left_out:,} more.")
    return _body(headline, sections)


def notice_body(notice: RivalNotice, public_url: str | None) -> str:
    benchmarks = counted(len({one.benchmark for one in notice.overtakes}), "benchmark")
    sections = [f"{_code(notice.project.name)} was overtaken by a rival in {benchmarks}. This gates nothing."]
    for one in notice.overtakes[:_MOST_ALERTS]:
        link = _link(lead_url(public_url, notice.project, one), "lead")
        race = f"{_code(one.rival)} *overtook* {_code(one.provider) or 'ours'} in {_code(one.benchmark)}"
        where = f"on {_code(one.gpu)} at {_sha(one.commit)}{link}"
        sections.append(f"{race} {where}\n{_code(f'{one.metric}: {one.summary}', _SENTENCE_LENGTH)}")
    if left_out := len(notice.overtakes[_MOST_ALERTS:]):
        sections.append(f"And {left_out:,} more.")
    return _body(sections[0], sections)


def greeting_body(project: Project) -> str:
    text = f"kernelgauge will post the alerts of {_code(project.name)} here."
    return _body(text, [text])


def plain_text(body: str) -> str:
    """What a message says, without its links and markup."""
    text = "\n".join(block["text"]["text"] for block in json.loads(body)["blocks"])
    return html.unescape(re.sub(r"`([^`]*)`| \(<[^>]*>\)|\*", lambda match: match[1] or "", text))


def _describe(entry: DigestEntry, url: str | None) -> str:
    alert = entry.alert
    title = f"Recovered {alert.kind}" if entry.event == "recovered" else alert.kind.capitalize()
    lines = [
        f"*{title}* in {_code(alert.benchmark)} on {_code(alert.gpu)}, {_code(alert.branch)}{_link(url, 'alert')}",
        _code(alert.summary, _SENTENCE_LENGTH),
    ]
    if entry.diagnosis:
        lines[-1] += f". {_code(entry.diagnosis.summary, _SENTENCE_LENGTH)}"
    if entry.event == "recovered":
        lines.append(f"It began at {_sha(alert.commit)}.")
    elif alert.recovered_commit:
        lines.append(f"It has already recovered, at {_sha(alert.recovered_commit)}.")
    elif alert.cause == "environment":
        lines.append("The cause is the environment, not the commit.")
    elif alert.drift:
        lines.append(f"It built up gradually after {_sha(alert.base_commit)}.")
    elif len(alert.candidates) > 1:
        lines.append(f"Any commit after {_sha(alert.base_commit)} may be the cause: they were not measured.")
    return "\n".join(lines)


def _body(fallback: str, sections: list[str]) -> str:
    # `verbatim` stops Slack from turning a bare @name into a mention.
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}} for text in sections]
    return json.dumps({"text": fallback, "blocks": blocks, "unfurl_links": False}, ensure_ascii=False)


def _link(url: str | None, label: str) -> str:
    return f" (<{url}|{label}>)" if url and len(url) <= _URL_LENGTH else ""


def _sha(sha: str) -> str:
    return _code(short_sha(sha))


def _code(text: str, length: int = _NAME_LENGTH) -> str:
    line = "".join(c if c.isprintable() else " " for c in text[: length + 1]).replace("`", "'").strip()
    escaped = html.escape(line, quote=False)
    if len(escaped) > length:
        escaped = re.sub("&[a-z]*$", "", escaped[:length]) + "…"
    return escaped and f"`{escaped}`"
