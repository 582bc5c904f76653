import io

from kernelgauge_cli.terminal import print_table


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_table_is_aligned_plain_text(capsys):
    print_table(("name", "µs", "note"), [("[bold]:smile:", "1.5", ""), ("日本", "120", "a\nb")], numbers=["µs"])
    assert capsys.readouterr().out.splitlines() == [
        "name            µs  note",
        "-------------  ---  ----",
        "[bold]:smile:  1.5",
        r"日本           120  a\nb",
    ]


def test_a_narrow_terminal_cuts_no_row(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setenv("COLUMNS", "20")
    print_table(("name", "value"), [("long " * 50 + "name", "1234567")], file=(shown := Terminal()))
    assert shown.getvalue().splitlines()[2] == "long " * 50 + "name  1234567"
