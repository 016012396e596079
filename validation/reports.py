"""Write every kind of report, and check each in a browser, on paper and in LaTeX.

    python validation/reports.py [folder]

Needs chromium and pdflatex on PATH. A folder keeps the reports, screenshots and PDFs to look at.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from playwright.sync_api import Browser, sync_playwright
from statsmodels.datasets import anes96, engel, fair, grunfeld, macrodata, randhie, statecrime

from regcv import (
    RegcvWarning,
    Rolling,
    compare,
    cv_glm,
    cv_lasso,
    cv_logit,
    cv_ols,
    cv_subset,
    double_lasso,
)

AWKWARD = ["<b>", "R&D_5%", "a|b", "$x$", "città"]
SCREENS = {"desktop": 1280, "phone": 375}
MOST_BYTES = 2_000_000
MOST_LINES = 35  # of a summary; the aim is 30, and notes may add a few
WRAPPER = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}\usepackage{booktabs,graphicx}
\begin{document}\input{%s}\end{document}
"""


def simulated(n: int, p: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(p, n)).T, columns=[f"x{j}" for j in range(p)])
    return data.assign(y=data.iloc[:, :5] @ np.array([2, -1.5, 1, 0.5, 0.3]) + rng.normal(size=n))


def results() -> Iterator[tuple[str, Any]]:
    votes, firms, macro, states, food, couples = (
        source.load_pandas().data
        for source in (anes96, grunfeld, macrodata, statecrime, engel, fair)
    )
    macro["date"] = pd.period_range("1959Q1", periods=len(macro), freq="Q")
    couples["affair"] = np.where(couples.pop("affairs") > 0, "yes", "no")

    yield "ols", cv_ols("selfLR ~ PID + age + C(educ) + np.log(income)", votes)
    yield "overfit", cv_ols("foodexp ~ poly(income, 3)", food)
    yield "grouped", cv_ols("invest ~ value + capital", firms, cv=5, groups="firm")
    forecast = "infl ~ lag(infl, 1) + lag(unemp, 1) + tbilrate"
    yield "rolling", cv_ols(forecast, macro.set_index("date"), cv=Rolling("date"))
    lags = {f"AR({k})": f"unemp ~ lag(unemp, range(1, {k + 1}))" for k in (1, 2, 4)}
    yield "forecasts", compare(lags, macro, Rolling("date"))
    invest = "invest ~ value + capital + year"
    effects = {"Pooled": invest, "Firm": cv_ols(invest, firms, absorb="firm")}
    effects["Two-way"] = cv_ols(invest, firms, absorb=["firm", "year"])
    yield "effects", effects["Two-way"]
    yield "panels", compare(effects, firms)
    visits = randhie.load_pandas().data[::5]
    yield "poisson", cv_glm("mdvis ~ .", visits, family="poisson")
    yield (
        "lasso-poisson",
        cv_glm("mdvis ~ .", visits, family="poisson", penalty="lasso", rule="bic"),
    )
    ideology = "selfLR ~ PID + age + C(educ) + TVnews + income"
    yield "subset", cv_subset(ideology, votes, keep=["age"])
    yield "group-lasso", cv_lasso(ideology, votes, by_term=True)
    yield "double-lasso", double_lasso("selfLR ~ (age + educ + income) ** 2", votes, "TVnews")
    yield (
        "many",
        compare(
            [f"selfLR ~ poly(PID, {k}) + {x}" for k in range(1, 6) for x in ("age", "educ")], votes
        ),
    )
    lasso = cv_lasso("murder ~ .", states, unpenalized=["poverty"], rule="1se")
    yield "lasso", lasso
    yield "nested", lasso.nested(5)
    yield "wide", cv_lasso("y ~ .", simulated(120, 5000))
    yield "logit", cv_logit("affair ~ rate_marriage + age + yrs_married + C(religious)", couples)
    yield "lasso-logit", cv_logit("vote ~ .", votes, penalty="lasso")
    regressions = ["murder ~ poverty", "np.log(murder) ~ poverty + single", "murder ~ .", lasso]
    yield "regressions", compare(regressions, states)
    classifiers = {
        "party": cv_logit("vote ~ PID", votes),
        "views": "vote ~ selfLR + ClinLR + DoleLR",
        "background": "vote ~ age + educ + income",
        "everything": "vote ~ .",
    }
    yield "classifiers", compare(classifiers, votes)

    odd = simulated(100, 5).set_axis([*AWKWARD, "<i>$y$"], axis=1)
    odd["g"], odd["firm_#1"] = np.resize(AWKWARD, len(odd)), np.repeat(AWKWARD, len(odd) // 5)
    yield "awkward", cv_lasso('Q("<i>$y$") ~ .', odd, cv="loo", groups="firm_#1")


def browser_problems(browser: Browser, report: Path) -> Iterator[str]:
    for screen, width in SCREENS.items():
        page, requests = browser.new_page(viewport={"width": width, "height": 800}), list[str]()
        page.context.set_offline(True)
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        page.goto(report.as_uri())
        if outside := [u for u in requests if u != report.as_uri() and not u.startswith("data:")]:
            yield f"requests {outside}"
        if (needed := page.evaluate("document.documentElement.scrollWidth")) > width:
            yield f"is {needed} pixels wide on a {screen} of {width}"
        if not page.evaluate("[...document.images].every(image => image.naturalWidth)"):
            yield "has a broken image"
        if report.stem == "awkward":
            text = page.inner_text("main")
            yield from (f"lost {name}" for name in AWKWARD if name not in text)
        page.screenshot(path=report.with_name(f"{report.stem}-{screen}.png"), full_page=True)
        if screen == "desktop":
            page.pdf(path=report.with_name(f"{report.stem}-printed.pdf"), format="A4")
        page.close()


def latex_problems(fragment: Path) -> Iterator[str]:
    main = fragment.with_name(f"{fragment.stem}-latex.tex")
    main.write_text(WRAPPER % fragment.name)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", main.name]
    run = subprocess.run(command, cwd=main.parent, capture_output=True, text=True, errors="replace")
    if run.returncode:
        yield f"does not compile: {run.stdout[-400:]}"
    yield from re.findall(r"Overfull \\[hv]box.*", run.stdout)


def summary_problems(summary: str) -> Iterator[str]:
    lines = summary.splitlines()
    if len(lines) > MOST_LINES or max(map(len, lines)) > 80:
        yield f"has a summary of {len(lines)} lines, {max(map(len, lines))} columns wide"


def large_problems(folder: Path) -> Iterator[str]:
    data = simulated(1_000_000, 20)
    for call in (cv_ols, cv_lasso):
        result, start = call("y ~ .", data, progress=False), time.process_time()
        size = result.report(folder / f"large-{call.__name__}.html").stat().st_size
        seconds = time.process_time() - start
        print(f"{call.__name__}, 1,000,000 x 20: {size / 1000:,.0f} kB in {seconds:.1f} CPU s")
        if size > MOST_BYTES:
            yield f"The {call.__name__} report on 1,000,000 rows has {size:,} bytes."


def main(folder: Path) -> int:
    warnings.simplefilter("ignore", RegcvWarning)
    folder.mkdir(parents=True, exist_ok=True)
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, result in results():
            page, _, fragment = (
                result.report(folder / f"{name}.{s}") for s in ("html", "md", "tex")
            )
            table = folder / f"{name}-table.tex"
            result.to_latex(table, caption=f"The {name} table", label=f"tab:{name}")
            found = [*browser_problems(browser, page), *latex_problems(fragment)]
            found += [*latex_problems(table), *summary_problems(result.summary())]
            print(f"{name:14} {page.stat().st_size / 1000:4.0f} kB  {'FAILED' if found else 'ok'}")
            problems += [f"{name}: {problem}" for problem in found]
    problems += large_problems(folder)
    print(*problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path([*sys.argv[1:], scratch][0]).resolve()))
