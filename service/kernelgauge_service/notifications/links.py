"""Where a message points. Without a public URL it points nowhere."""

from __future__ import annotations

from urllib.parse import quote

from kernelgauge_service.projects import Project


def page_url(public_url: str | None, project: Project, pages: str, name: str) -> str | None:
    return public_url and f"{public_url}/projects/{quote(project.name, safe='')}/{pages}/{quote(name, safe='')}"
