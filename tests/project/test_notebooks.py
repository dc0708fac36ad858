"""The notebooks run from top to bottom, and are committed with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def get_outputs(notebook):
    return [output for cell in get_code_cells(notebook) for output in cell.outputs]


def count_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


@each_notebook
def test_notebook_runs_without_warnings_and_draws_its_figures(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # it would keep figures out of the outputs
    notebook = nbformat.read(path, as_version=4)
    committed = count_figures(notebook)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert [out.text for out in get_outputs(notebook) if "Warning" in out.get("text", "")] == []
    assert count_figures(notebook) == committed > 0


@each_notebook
def test_notebook_is_committed_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in get_code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    for output in get_outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"site-packages|/(home|Users|tmp)/", text)
