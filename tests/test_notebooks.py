"""The course: each notebook runs with every cell run twice, and its answers are right."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

NOTEBOOKS = sorted((Path(__file__).parents[1] / "examples" / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_course_is_found():
    assert len(NOTEBOOKS) >= 5


@each_notebook
def test_it_runs_with_every_cell_twice_and_then_its_answers(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    answers = [
        code
        for cell in notebook.cells
        if "<details>" in cell.source
        for code in re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL)
    ]
    assert len(answers) >= 3
    twice = [cell.source for cell in code_cells(notebook) for _ in range(2)]
    notebook.cells = [new_code_cell(source) for source in twice + answers]
    NotebookClient(notebook, timeout=120).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]


@each_notebook
def test_it_is_stored_with_clean_outputs_and_pictures(path):
    cells = code_cells(nbformat.read(path, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert "error" not in {output.output_type for output in outputs}
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)
    assert not re.search(r"ipykernel_\d|site-packages", path.read_text(encoding="utf-8"))
