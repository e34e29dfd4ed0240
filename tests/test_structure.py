"""Rules about the source that the import layers cannot state."""

import ast
import re
import runpy

import pytest
import torch

from a3c.algorithms import ALGORITHMS

from support import ROOT

PACKAGE = ROOT / "a3c"
# Not deeper, where the peers' virtual environments lie.
BENCHMARKS = {
    x.name: x for at in ("", "harness/") for x in sorted(ROOT.glob(f"benchmarks/{at}*.py"))
}
SOURCES = {x.relative_to(PACKAGE).as_posix(): x.read_text("utf-8") for x in PACKAGE.rglob("*.py")}


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


@pytest.mark.slow
def test_nothing_tests_an_algorithms_name():
    for name, text in SOURCES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Compare | ast.Match):
                words = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
                is_the_program = "started_as" in ast.unparse(node)
                assert is_the_program or not words & set(ALGORITHMS), f"{name}:{node.lineno}"


def test_one_package_depends_on_the_operating_system():
    calls = r"import (fcntl|resource|ctypes)\b|\"/(proc|sys)/|os\.(sched_|memfd|sysconf)"
    users = files_with(calls) - {"compute/machine.py"}  # which calls only the code that it made
    assert {name.partition("/")[0] for name in users} == {"system"}


def test_one_module_calls_private_parts_of_torch():
    assert files_with(r"\b(torch|nn)(\.\w+)*\._[a-zA-Z]|torch\.ops") == {"torch_internals.py"}


@pytest.mark.parametrize(
    "name", re.findall(r"\b(?:torch|nn)(?:\.\w+)+", SOURCES["torch_internals.py"])
)
def test_this_release_of_torch_has(name):
    assert eval(name, {"torch": torch, "nn": torch.nn}) is not None


def test_the_docs_tables_are_those_of_the_result_files():
    results = runpy.run_path(ROOT / "benchmarks/harness/results.py")
    for page in results["PAGES"]:
        assert page.read_text("utf-8") == results["drawn"](page)
        assert all(map(results["read"], re.findall(r"results: (\S+)", page.read_text("utf-8"))))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmarks_import_only_what_exists(name):
    for node in ast.walk(ast.parse(BENCHMARKS[name].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("a3c"):
            exec(ast.unparse(node), {})


@pytest.mark.slow
def test_the_benchmark_of_the_guards_finds_each_private_part_that_it_turns_off():
    speed = runpy.run_path(BENCHMARKS["speed.py"])
    assert speed["_guards_share"]("CartPole-v1", seconds=0.1) < 1
