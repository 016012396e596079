import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from regcv.errors import RegcvError
from regcv.report.document import (
    Bullets,
    Code,
    Document,
    Facts,
    Figure,
    Heading,
    Paragraph,
)
from regcv.report.formats.html import to_html_fragment
from regcv.report.formats.latex import to_latex
from regcv.report.formats.writing import write
from regcv.report.tables import from_frame

AWKWARD = [
    *["<b>", "R&D_5%", "a|b", "$x$", "città", "*x*", "[T.a]", "~", "^", "a\\", r"\input{x}", "`x`"],
    *["\"q\" 'r'", "a--b", "&amp;", "# h", "1. x", "- x", "a\\|b", "<<,,>>", "```", "[a](b)"],
]
PLACES = 11
LINE = Figure(lambda ax: ax.plot([0, 1]), "A line")


def everywhere(text):
    frame = pd.DataFrame({text: [text]}, index=[text])
    elements = [Heading(text), Paragraph(text), Paragraph(text, lead=True), Facts([("k", text)])]
    return Document(text, [*elements, Bullets([text]), from_frame(frame, text), Code(text)])


def texts_in(html):
    found = []
    parser = HTMLParser()
    parser.handle_data = lambda data: found.append(data.strip())
    parser.feed(html)
    return found


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text_in_html_and_markdown(text, tmp_path):
    document = everywhere(text)
    markdown = MarkdownIt("commonmark", {"typographer": True})
    markdown.enable(["table", "strikethrough", "replacements", "smartquotes"])
    page = write(document, tmp_path / "r.html").read_text("utf-8").partition("<body>")[2]
    source = write(document, tmp_path / "r.md").read_text("utf-8")
    for html in (page, to_html_fragment(document), markdown.render(source)):
        assert texts_in(html).count(text) == PLACES


def test_a_newline_does_not_end_a_markdown_row(tmp_path):
    source = write(everywhere("a\n\nb"), tmp_path / "r.md").read_text()
    assert MarkdownIt().enable("table").render(source).count("a<br><br>b") == PLACES - 1


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
def test_latex_compiles_fits_and_prints_text_as_typed(tmp_path):
    elements = [element for text in AWKWARD for element in everywhere(text).elements]
    alphabets = " ".join(map(chr, [*range(0x250), *range(0x370, 0x460), *range(0x2000, 0x2300)]))
    formula = " + ".join(f"x_{j}" for j in range(3000))
    elements += [
        *everywhere("收入 β\n\n[x]").elements,
        Paragraph(alphabets),
        Facts([("Formula", formula), ("Name", "long" * 60)]),
        from_frame(pd.DataFrame({"formula": [formula] * 5})),
        from_frame(pd.DataFrame(-1.5, range(90), range(25)), max_rows=None),
        Bullets([]),
        LINE,
    ]
    report = write(Document("T", elements), tmp_path / "50% of città.tex")
    report.rename(tmp_path / "r.tex")
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx,lmodern}"
        r"\begin{document}\input{r}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "main"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True).stdout.decode("latin-1")
    assert re.findall(r"^(?:!|Overfull).*", log, re.MULTILINE) == []
    printed = subprocess.check_output(["pdftotext", "-raw", "main.pdf", "-"], cwd=tmp_path).decode()
    printed = printed.translate(str.maketrans("∼’‘ˆ“”", "~''^\"\"", " "))  # typographic forms
    assert [
        t
        for t in AWKWARD
        if printed.replace("`", "'").count(t.replace(" ", "").replace("`", "'")) < PLACES - 1
    ] == []
    assert "[U+6536]" in printed


def test_latex_is_what_a_person_would_write():
    text = "The heteroskedasticity-robust fit of y ~ R&D + C(region)[T.New York] has p < 0.001."
    frame = pd.DataFrame({"Estimate": [-1.5, 20.25]}, ["x_1", "доход"])
    source = to_latex(Document("T", [Paragraph(text), from_frame(frame)]), [])
    expected = [
        r"The heteroskedasticity-robust fit of y $\sim$ R\&D",
        "C(region)[T.New York] has p~$<$~0.001.",
        r"\begin{tabular}{lr}",
        r"x\_1 & $-$1.50 \\",
        r"\regcvchar{доход}",
    ]
    assert [line for line in expected if line not in " ".join(source.split())] == []


def test_html_is_one_file_that_is_the_same_on_every_run(tmp_path):
    settings = dict(matplotlib.rcParams.items())
    first, second = (write(Document("T", [LINE]), tmp_path / "r.html").read_text() for _ in "12")
    assert first == second
    assert re.findall(r'(?:src|href)="(.{5})', first) == ["data:"]
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
    assert dict(matplotlib.rcParams.items()) == settings


def test_a_fragment_has_no_figures_and_styles_only_itself():
    html = to_html_fragment(Document("T", [Figure(lambda ax: 1 / 0, "never drawn")]))
    assert "never drawn" not in html
    assert {rule.split()[0] for rule in re.findall(r"^.*\{", html, re.MULTILINE)} == {".regcv"}


def test_figures_get_safe_names_of_their_own(tmp_path):
    reports = [write(Document("T", [LINE]), tmp_path / name) for name in ("a b.md", "a&b.md")]
    links = {re.search(r"\]\(([\w.-]+)\)", report.read_text())[1] for report in reports}
    assert len(links) == 2
    assert all((tmp_path / link).read_bytes().startswith(b"\x89PNG") for link in links)


@pytest.mark.parametrize(("name", "message"), [("r.pdf", ".md or .tex"), ("no/r.md", "no folder")])
def test_a_bad_path_is_refused_before_any_drawing(name, message, tmp_path):
    with pytest.raises(RegcvError, match=message):
        write(Document("T", [Figure(lambda ax: 1 / 0, "")]), tmp_path / name)


def test_a_failed_write_leaves_existing_files_intact(tmp_path, monkeypatch):
    report = write(Document("Old", [LINE]), tmp_path / "r.md")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    blank = Figure(lambda ax: None, "")
    with pytest.raises(ZeroDivisionError):
        write(Document("New", [blank, Figure(lambda ax: 1 / 0, "")]), report)

    def fill_disk(path, content):
        path.write_text("half")
        if path.suffix == ".md":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    with pytest.raises(RegcvError, match="No space left"):
        write(Document("New", [blank]), report)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
