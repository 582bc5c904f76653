import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kernelgauge.compare.report import Item, Side, build_report
from kernelgauge.compare.text import to_csv, to_markdown
from kernelgauge.text import csv_table

PIECES = [
    "|",
    "\\",
    "`",
    "``",
    "\n",
    "\r",
    " ",
    "<b>",
    "@team",
    "#1",
    "[a](b)",
    "*",
    "=",
    "+",
    "-",
    ";",
    '"',
    "\t",
    "x",
]
awkward = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def item(verdict="regressed", head=12.0, name="norm", **fields):
    numbers = {"unit": "us", "better": "lower", "base": 10.0, "head": head, "change": head / 10 - 1}
    return Item(verdict, "H100", name, {}, "triton", **{"gates": True, **numbers, **fields})


def report_of(items, text="main"):
    return build_report(Side(name=text, commit="a" * 40), Side(name="b", commit=text), items, [text])


@given(awkward)
@example("a\\|b")
def test_users_text_stays_inside_code_spans(text):
    name = f"<{text}>"
    one = Item("failed", name, name, {name: name}, name, True, unit=name, base=1.0, note=name)

    tokens = MarkdownIt("commonmark").enable("table").parse(to_markdown(report_of([one], name)))

    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not set("<>@#[|") & set("".join(child.content for child in inline if child.type == "text"))
    assert sum(token.type == "td_open" for token in tokens) == 5
    cells = [tokens[at + 1].children[0].content for at, token in enumerate(tokens) if token.type == "td_open"]
    assert cells[0] == cells[2] == "".join(c if c.isprintable() else " " for c in name)


@given(awkward, st.sampled_from(",;\t"))
def test_no_spreadsheet_cell_starts_a_formula(text, delimiter):
    table = csv_table(["name"], [[text]])

    cells = [cell for row in csv.reader(io.StringIO(table, newline=""), delimiter=delimiter) for cell in row]

    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)
    assert list(csv.reader(io.StringIO(table, newline="")))[1][0].replace("'", "") == text


def test_numbers_stay_numbers_in_csv():
    (row,) = csv.DictReader(io.StringIO(to_csv(report_of([item("improved", 5.0, "=cmd()")]))))

    assert (row["benchmark"], row["change"], row["low"], row["gates"]) == ("'=cmd()", "-0.5", "", "true")


def test_markdown_shows_the_largest_changes_and_counts_the_rest():
    items = [item(head=11.0 + n) for n in range(30)] + [item("improved", head) for head in (9.0, 2.0)]

    text = to_markdown(report_of([*items, item("same", 10.0, "quiet", commits_back=3)]), most_rows=1)

    assert text.startswith("**Regressed (30 regressed, 2 improved, 1 same).**")
    assert [line.split("|")[-2].strip() for line in text.splitlines() if "`norm`" in line] == ["+300%", "−80%"]
    assert "And 29 more." in text
    assert "The baseline of 1 series is an ancestor of the base, 3 commits back." in text
    assert "quiet" not in text


@pytest.mark.parametrize(
    ("items", "verdict"),
    [
        ([item(gates=False), item("improved", 5.0)], "improved"),
        ([item("failed", already_failed=True), item("same")], "clean"),
        ([item("failed", already_failed=True)], "unknown"),
        ([item("failed"), item()], "failed"),
        ([item("missing")], "not measured"),
    ],
)
def test_the_verdict_rests_on_what_gates(items, verdict):
    assert report_of(items).verdict == verdict
