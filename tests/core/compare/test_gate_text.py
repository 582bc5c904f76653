import shlex
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kernelgauge.compare.gate import Acceptance, Gap, Gate
from kernelgauge.compare.gate_text import Pages, accept_command, to_markdown
from tests.core.compare.findings import finding

PAGES = Pages("https://perf.example.org/projects/kernels")
PIECES = [
    "@team",
    "#12",
    "`",
    "``",
    "|",
    "\\",
    "\n\n",
    "\r",
    "](",
    "[",
    "<img src=x>",
    "</details>",
    "<!--",
    "*",
    " ",
    "é",
]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: "USER".join(["", *pieces, ""])[4:] + "USER")


def gate_with(text, pull_request):
    acceptance = Acceptance(
        id=1,
        pull_request=7,
        benchmark=text,
        up_to=0.1,
        reason=text,
        accepted_by=text,
        accepted_at=datetime.now(timezone.utc),
    )
    findings = [
        finding(standing, text, gpu=text, params={text: text}, provider=text).model_copy(
            update={"summary": text, "acceptance": acceptance, "remeasured": text}
        )
        for standing in ("blocks", "accepted")
    ]
    gaps = [Gap(kind="error", gpu=text, detail=text)]
    return Gate(
        commit=text, base=text, pull_request=pull_request, gpus=[text, "b"], findings=findings, gaps=gaps, notes=[text]
    )


def tokens(markdown):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    return [token for block in blocks for token in block.children or [block]]


@given(AWKWARD)
def test_users_text_stays_in_code_spans_and_changes_no_structure(text):
    request = 7 if text.isprintable() else None  # no command is suggested that could not be pasted
    plain, awkward = (tokens(to_markdown(gate_with(one, request), PAGES, 65_536)) for one in ("USER", text))

    assert [token.type for token in awkward] == [token.type for token in plain]
    assert not [token for token in awkward if "USER" in token.content and token.type != "code_inline"]
    assert all(token.attrs["href"].startswith(PAGES.project) for token in awkward if token.type == "link_open")


@pytest.mark.parametrize("most_bytes", [1000, 5000, 65_000, 2**20])
def test_a_large_report_fits_and_keeps_the_worst(most_bytes):
    findings = [finding("blocks", f"größe-{n}", 1 + n / 100, cells=12, params={"p": "é" * 400}) for n in range(1, 400)]
    gate = Gate(
        commit="c", gpus=["g"], findings=[finding("improved", "faster", 0.1), *findings], notes=["n" * 999] * 99
    )

    markdown = to_markdown(gate, PAGES, most_bytes)

    assert len(markdown.encode()) <= most_bytes
    assert "Failed: 399 benchmarks regressed" in markdown.splitlines()[0]
    shown = [token.content for token in tokens(markdown) if token.content.startswith("größe")]
    assert shown[:2] == ["größe-399", "größe-398"]
    assert len(shown) == 399 or f"no room here for {400 - len(shown)} more findings" in markdown


def test_results_from_a_file_link_only_to_what_the_server_has():
    gate = Gate(commit="c", gpus=["g"], findings=[finding("blocks")])

    markdown = to_markdown(gate, Pages(PAGES.project, stored=False), 65_536)

    assert [token.attrs["href"] for token in tokens(markdown) if token.type == "link_open"] == [
        f"{PAGES.project}/series/1"
    ]


def test_the_suggested_command_is_safe_to_paste_and_leaves_room_for_noise():
    command = accept_command(Gate(commit="c", pull_request=7, findings=[finding("blocks", "-a $(b)", 1.205)]))

    assert shlex.split(command)[-4:] == ["--up-to", "23%", "--", "-a $(b)"]
