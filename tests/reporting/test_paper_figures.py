"""`paper.figures`, the same figures in Python, and a compiled page."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy import stats

import seedbed
from event_files import scalar, write
from helpers import Project, carry_out, files_of, need, report_on
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.reporting.figures import style
from seedbed.steps.draw import draw
from seedbed.steps.paper import paper_part
from texts import assert_golden, numbers_in

REWARD = "eval/mean_reward"
AGENTS = ["ours", "$x_{$", "50% & more", "beta", "Recurrent PPO with an intrinsic curiosity module", "sac", "td3"]
STEPS = range(0, 500, 100)
TWO_COLUMNS = r"""\documentclass[twocolumn]{article}
\usepackage[textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
\begin{figure}\includegraphics{column.pdf}\caption[]{\input{column.caption.tex}}\end{figure}
\begin{figure*}\includegraphics{grid.pdf}\caption[]{\input{grid.caption.tex}}\end{figure*}
\begin{figure}\includegraphics{profiles.pdf}\caption[]{\input{profiles.caption.tex}}\end{figure}
\input{scores.tex}
\end{document}"""


def value(env, agent, seed, step):
    return step * (1 + agent + env / 10) + 20 * seed * (-1) ** (step // 100)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Seven agents on 26 envs. The first three have curves on eight, and all have on the first."""
    folder = tmp_path_factory.mktemp("study")
    rows = ["env,agent,seed,score"]
    for env, agent, seed in np.ndindex(26, len(AGENTS), 2):
        if env == 0 or (env < 8 and agent < 3):
            events = [scalar(tag, step, value(env, agent, seed, step)) for step in STEPS for tag in (REWARD, "other")]
            write(folder / f"logs/e{env}/{AGENTS[agent]}/{seed}/1", events)
        else:
            rows.append(f"e{env},{AGENTS[agent]},{seed},{value(env, agent, seed, 400)}")
    write(folder / "logs/e7/ours/2/1", [scalar("other", 0)])
    (folder / "scores.csv").write_text("\n".join(rows))
    config = {
        "name": "study",
        "results_dir": str(folder),
        "envs": {f"e{env}": {"score_range": [0, 4000]} for env in range(26)},
        "imports": [{"path": f"{folder}/logs/{{env}}/{{agent}}/{{seed}}"}, {"scores": str(folder / "scores.csv")}],
        "analysis": {
            "order": AGENTS,
            "formats": ["svg"],
            "colors": {"ours": "#d55e00"},
            "labels": {"beta": {"tex": r"$\beta=0.5$"}},
        },
        "paper": {
            "venue": "icml",
            "figures": {
                "column": {"envs": "e0", "width": "column"},
                "grid": {"envs": ["e[0-7]"], "agents": AGENTS[:3], "width": "full"},
                "profiles": {"kind": "profiles", "agents": ["sac", "ours"], "height": 1.8},
            },
            "tables": {"scores": {}},
        },
    }
    results, _ = report_on(config)
    make_paper(config)
    return config, results, folder / "study/paper"


def make_paper(config):
    for part in publishing_jobs(plan_experiment(expand(config))).report.paper:
        if not part.is_done():
            paper_part(part)


def output(program, *arguments, **options):
    return subprocess.check_output([need(program), *map(str, arguments)], text=True, **options)


def texts_in(svg):
    return ["".join(node.itertext()).strip() for node in ElementTree.parse(svg).iterfind(".//{*}text")]


def lines_of(axes):
    return [line.get_ydata().tolist() for line in axes.lines]


def test_a_two_column_page_takes_figures_and_table_as_they_are(study):
    _, _, paper = study
    for file in paper.iterdir():
        Path(file.name).write_bytes(file.read_bytes())
    Path("page.tex").write_text(TWO_COLUMNS)
    log = output("pdflatex", "-halt-on-error", "page.tex", errors="replace")
    assert "Overfull" not in log and "too large" not in log
    output("pdftohtml", "-xml", "-i", "-zoom", "3", "page.pdf")
    page = ElementTree.parse("page.xml")
    sizes = {font.get("id"): int(font.get("size")) / 3 for font in page.iter("fontspec")}
    words = [(sizes[text.get("font")], "".join(text.itertext())) for text in page.iter("text")]
    # An axis's turned label has no height, and LaTeX may take its dollar sign from a bitmap font, which has no size.
    assert [word for size, word in words if 0 < size < 6 and word.strip() not in ("", "$")] == []
    assert (paper / "scores.tex").read_text().count(r"\begin{table*}") == 1
    printed = output("pdftotext", "page.pdf", "-")
    assert all(text in printed for text in ("$x_{$", "50% & more", "Evaluation return", "e25", "n = 2"))


def test_figures_have_the_venues_widths_and_embedded_fonts(study):
    _, _, paper = study
    for name, size in {"column": r"234 x", "grid": r"486 x", "profiles": r"234 x 129.6 "}.items():
        assert re.search(rf"Page size: +{size}", output("pdfinfo", paper / f"{name}.pdf"))
        fonts = output("pdffonts", paper / f"{name}.pdf").splitlines()[2:]
        assert fonts and all(re.search(r"TrueType +\S+ +yes", font) for font in fonts)


def test_counts_and_notes_are_in_the_caption_alone(study):
    _, _, paper = study
    inside = texts_in(paper / "grid.svg")
    assert {"$x_{$", "50% & more"} < set(inside) and not any("n =" in text or "Band" in text for text in inside)
    assert_golden("figure_caption", (paper / "grid.caption.tex").read_text().strip())


def test_maths_is_drawn_only_where_a_label_asks_for_it(study):
    _, results, _ = study
    for kind in ("curves", "scores"):
        results.figure(kind, envs="e0", agents=AGENTS[1:4]).savefig("drawn.svg")
        assert {"$x_{$", "50% & more", "β=0.5"} < {re.sub(r"\s{2,}", "", text) for text in texts_in("drawn.svg")}


def test_grids_are_even_and_lines_differ_without_colour(study):
    _, results, _ = study
    for envs, width, shape in (("e[0-7]", "full", (2, 4)), ("e[0-3]", 4, (2, 2)), ("e[0-5]", "full", (2, 3))):
        figure = results.figure("grid", envs=envs, width=width)
        assert figure.axes[0].get_gridspec().get_geometry() == shape and len(figure.legends) == 1
    lines = results.figure("column", split=False).axes[0].lines
    assert len({(line.get_linestyle(), line.get_marker()) for line in lines}) == len(AGENTS)
    assert lines[0].get_color() == "#d55e00" and len({line.get_color().lower() for line in lines}) == len(AGENTS)
    chosen = results.figure("column", agents=["sac", "ours"]).axes[0].lines
    assert [line.get_color() for line in chosen] == [lines[5].get_color(), lines[0].get_color()]


def test_smooth_and_tag_go_back_to_the_runs(study):
    _, results, _ = study
    figure = results.figure(envs="e0", agents="ours", tag="other", smooth=2, ylim=[0, 200])
    runs = np.array([[value(0, 0, seed, step) for step in STEPS] for seed in range(2)])
    runs[:, 1:] = (runs[:, 1:] + runs[:, :-1]) / 2
    [axes] = figure.axes
    assert lines_of(axes) == [runs.mean(axis=0).tolist()] and axes.get_ylim() == (0, 200)
    band = axes.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 0, 1].max() == pytest.approx(10 + 10 * stats.t.ppf(0.975, 1))
    assert set(band[band[:, 0] == 100, 1]) == {50}
    assert [numbers_in(text) for text in figure.caption.split(". ") if "trailing" in text] == [[2]]
    assert "y axis" in figure.caption


def test_a_figure_across_some_envs_is_of_those_envs(study):
    _, results, _ = study
    expected = np.mean([value(env, 0, seed, 400) for env in (1, 2) for seed in range(2)]) / 4000
    means = results.figure("aggregates", envs=["e1", "e2"], agents="ours").axes[0]
    assert means.lines[0].get_xdata()[0] == pytest.approx(expected)
    iqm = results.figure("iqm", envs=["e1", "e2"], agents="ours")
    assert lines_of(iqm.axes[0])[0][-1] == pytest.approx(expected) and "across 2 envs" in iqm.caption


def test_a_log_axis_has_plain_ticks_and_owns_up_to_what_it_drops(study):
    _, results, _ = study
    figure = results.figure("column", agents="ours", xscale="log", yscale="log", xlabel="", title="5% & $")
    figure.savefig("log.svg")
    assert {"100", "200", "5% & $"} < set(texts_in("log.svg")) and "Env steps" not in texts_in("log.svg")
    assert "logarithmic x axis" in figure.caption


def test_python_figures_leave_matplotlibs_settings_alone(study):
    _, results, _ = study
    before = dict(matplotlib.rcParams)
    figure = results.figure("column", venue="neurips")
    figure.savefig("own.pdf")
    assert figure.get_figwidth() == 5.5 and "Type 3" not in output("pdffonts", "own.pdf")
    assert dict(matplotlib.rcParams) == before and figure._repr_png_().startswith(b"\x89PNG")


def test_a_matplotlibrc_is_honoured_short_of_what_a_venue_demands(study, request):
    _, results, _ = study
    request.addfinalizer(style.users_settings.cache_clear)
    style.users_settings.cache_clear()
    keys = ["lines.linewidth: 3", "axes.grid: False", "axes.prop_cycle: cycler(color=['red', 'blue'])"]
    Path("matplotlibrc").write_text("\n".join([*keys, "font.size: 20", "pdf.fonttype: 3", "savefig.bbox: tight"]))
    figure = results.figure("column", agents=AGENTS[:3])
    [axes] = figure.axes
    assert [(line.get_color(), line.get_linewidth()) for line in axes.lines[1:]] == [("#ff0000", 3), ("#0000ff", 3)]
    assert not axes.get_ygridlines()[0].get_visible() and axes.xaxis.label.get_fontsize() == 8
    figure.savefig("own.pdf")
    assert "234 x" in output("pdfinfo", "own.pdf") and "Type 3" not in output("pdffonts", "own.pdf")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "curvs"}, "kind: curvs is no kind of figure.*Did you mean curves"),
        ({"agents": "our"}, "agents: our matches none.*Did you mean ours"),
        ({"envs": "e0", "tag": "othr"}, "tag: none of these runs has a curve of othr. Did you mean other"),
        ({"kind": "threshold"}, "threshold needs an env with a `threshold`"),
        ({"kind": "scores", "smooth": 3}, "`smooth` is for the kinds"),
        ({"width": "3in"}, "width: must be column, half, full, or inches"),
        ({"venue": "nips"}, "Did you mean neurips"),
        ({"font": "Tims"}, "finds no font Tims"),
        ({"kind": "scores", "envs": "e0", "yscale": "log"}, "yscale: that axis has names"),
    ],
)
def test_a_wrong_key_is_named(study, keys, message):
    with pytest.raises(UserError, match=message):
        study[1].figure(**keys)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"paper": {"figures": {"a": {"envs": "Cartpole"}}}}, r"paper.figures.a.envs: Cartpole .*CartPole-v1\?"),
        ({"paper": {"tables": {"a": {"metric": "speed"}}}}, "paper.tables.a.metric: the experiment has no metric"),
        ({"paper": {"figures": {"a b": {}}}}, "names a file for LaTeX"),
        ({"paper": {"figures": {"a": {"kind": "absent.draw"}}}}, "there is no module absent"),
        ({"analysis": {"colors": {"ppo": None}}}, "write the colour in quotes"),
        ({"analysis": {"colors": {"pop": "red"}}}, "pop is no agent"),
        ({"analysis": {"labels": {"ppo": {"tex": "$x_{$"}}}}, "labels.ppo.tex: Matplotlib cannot draw"),
    ],
)
def test_a_wrong_name_is_refused_before_training(section, message):
    with pytest.raises(UserError, match=message):
        plan_experiment(expand({"name": "x", "steps": 64, "envs": ["CartPole-v1"], "agents": ["ppo"]} | section))


OWN_DRAWING = """
def draw(results, figure):
    figure.subplots().plot(results.scores["score"] * {factor})
    figure.axes[0].set_xlabel(r"$\\alpha$")
    return "50% of it"
"""


def small_study():
    for seed in range(2):
        write(f"logs/{seed}/1", [scalar(REWARD, step, step + seed) for step in STEPS])
    Path("my_plots.py").write_text(OWN_DRAWING.format(factor=1))
    return {
        "name": "small",
        "imports": [{"path": "logs/{seed}", "env": "e", "agent": "a"}],
        "analysis": {"formats": ["svg"]},
        "paper": {"figures": {"main": {}, "mine": {"kind": "my_plots.draw", "width": 2}}},
    }


def test_a_users_function_draws_and_its_failure_costs_only_its_figure():
    config, paper = small_study(), Path("results/small/paper")
    carry_out(plan_experiment(expand(config)))
    make_paper(config)
    assert "α" in texts_in(paper / "mine.svg") and (paper / "mine.caption.tex").read_text() == "50\\% of it\n"
    assert lines_of(seedbed.load("results/small").figure("mine").axes[0]) == [[400, 401]]

    Path("broken.py").write_text(OWN_DRAWING.format(factor="typo"))
    config["paper"]["figures"] = {"mine": {"kind": "broken.draw"}, "other": {"kind": "scores"}}
    (paper / "notes.tex").write_text("mine")
    with pytest.raises(UserError, match=r"paper.figures.mine: broken.draw failed in broken.py, line 3: NameError"):
        draw(publishing_jobs(plan_experiment(expand(config))))
    assert {file.name for file in paper.iterdir()} == {"notes.tex", "other.pdf", "other.svg", "other.caption.tex"}


@pytest.mark.snakemake
def test_a_change_redraws_only_its_figure():
    project = Project(".", small_study())
    with Path("Snakefile").open("a") as file:
        file.write('\nrule paper:\n  input: "results/small/paper/mine.pdf"\n  output: "copy.pdf"\n')
        file.write('  shell: "cp {input} {output}"\n')
    project.carry_out(draw=True)
    before = files_of(project.results)
    Path("my_plots.py").write_text(OWN_DRAWING.format(factor=2))
    project.config["paper"]["figures"]["more"] = {"kind": "scores"}
    project.configure().snakemake("all", "paper")
    changed = {path for path, state in files_of(project.results).items() if before.get(path) != state}
    published = {
        path.name.partition(".")[0] for path in changed if {".work", ".written", "logs", "code"}.isdisjoint(path.parts)
    }
    assert published == {"mine", "more", "report", "config"}
    assert Path("copy.pdf").read_bytes() == (project.results / "paper/mine.pdf").read_bytes()
