"""The docs hold. To rewrite flags.md after changing a flag: python tests/test_docs.py"""

import re
import shlex
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = re.compile(r"<!-- tested -->\n```(\w+)\n(.*?)```", re.DOTALL)
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
PROGRAMS = {"python main.py": "train", "python test_runner.py": "eval", "python -m a3c": ""}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda x: x.name
)
def test_examples_run(page, cli):
    for language, code in EXAMPLE.findall(page.read_text()):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
        else:
            for line in code.splitlines():
                program = next(name for name in PROGRAMS if line.startswith(name))
                status, _, errors = cli(*shlex.split(line.replace(program, PROGRAMS[program])))
                assert status == 0, f"{line}\n{errors}"
    assert list(Path("logs").glob("*/summary.json"))


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()


def flags_page():
    from a3c.cli import eval, train

    lines = [
        "# Flags",
        "",
        "Presets for the env and the algorithm replace many of these defaults; a run's",
        "`config.json` shows what was in force. A BOOL flag given alone means True.",
        "",
        "Exit status: 0 for a finished run, 2 for bad input, 128 plus its number after a signal,",
        "and 1 for any other failure.",
    ]
    parsers = train.build_parser("a3c", everything=True), eval.build_parser("a3c")
    for title, parser in zip(("Training", "Evaluation"), parsers, strict=True):
        lines += ["", f"## {title}"]
        for group in parser._action_groups:
            shown = [
                x for x in group._group_actions if x.dest != "help" and "SUPPRESS" not in x.help
            ]
            if shown:
                lines += ["", f"| {group.title[0].upper()}{group.title[1:]} | |", "|---|---|"]
            for action in shown:
                value = f" {action.metavar}" * bool(action.metavar) + "..." * (action.nargs == "+")
                names = ", ".join(action.option_strings)
                lines.append(f"| `{names}{value}` | {action.help % vars(action)} |")
    return "\n".join(lines) + "\n"


def test_the_flags_page_is_current():
    assert (DOCS / "flags.md").read_text() == flags_page()


if __name__ == "__main__":
    sys.path.insert(0, str(DOCS.parent))
    (DOCS / "flags.md").write_text(flags_page())
