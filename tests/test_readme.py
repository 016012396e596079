import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_example_prints_the_summary_that_the_readme_shows(capsys):
    runpy.run_path(str(ROOT / "docs" / "example.py"))
    printed = capsys.readouterr().out
    shown = (ROOT / "README.md").read_text("utf-8").split("```text\n")[1].split("```")[0]
    assert printed.startswith(shown)
    assert "Cross-validated lasso" in printed
