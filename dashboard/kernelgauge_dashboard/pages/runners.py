"""The hosts and cards that have reported."""

from __future__ import annotations

from fastapi import Response

from kernelgauge_dashboard.rendering import ViewDep, project_router
from kernelgauge_service.catalog.reporting import list_cards, list_gpus
from kernelgauge_service.dependencies import DatabaseDep, ProjectDep

router = project_router()

_MOST_CARDS = 30  # of one model: a CI service hands out a new host for every job


@router.get("/runners")
def runners_page(view: ViewDep, project: ProjectDep, database: DatabaseDep) -> Response:
    with database.read() as connection:
        gpus, cards = list_gpus(connection, project), list_cards(connection, project)
    cards.sort(key=lambda card: card.last_run.measured_at or card.last_run.received_at, reverse=True)
    return view.render("runners.html", gpus=gpus, cards=cards, most_cards=_MOST_CARDS)
