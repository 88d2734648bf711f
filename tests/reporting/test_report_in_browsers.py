"""The report as someone sees it who was sent only that file: in two browsers, on a laptop and on a phone."""

import io
import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from selenium.webdriver import ActionChains, Keys

from browsers import Browser, chromium, firefox
from event_files import scalar, write
from helpers import ON_POLICY, TINY, Project, report_on
from seedbed.reporting.html import files, runs
from seedbed.reporting.html.report import render_report
from seedbed.reporting.text.answer import study_sentence

ODD = ["<b>a</b>", "$x_{$", "50% & more"]
LONG = "an_agent_with_a_name_that_is_far_too_long_for_the_screen_of_a_phone"
REWARD = "eval/mean_reward"
LISTED_RUNS = 1600


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Logs on two envs, two trained agents on a third, and more scores than a table shows at once on a fourth.

    In the logs, an agent's value is 100 × its env's number + 10 × its own + the step + the seed.
    """
    folder = tmp_path_factory.mktemp("report")
    for env in (1, 2):
        for rank, agent in enumerate(["a", *ODD[1:], LONG]):
            for seed in range(3):
                points = [scalar(REWARD, step, 100 * env + 10 * rank + step + seed) for step in range(5)]
                write(
                    folder / f"logs/e{env}/{agent}/{seed}/1", [*points, scalar(ODD[0], 0, seed), scalar(ODD[0], 4, 9)]
                )
    scores = [f"many,a,{seed},{seed + 1000}," for seed in range(LISTED_RUNS)]
    # The two worst differ only past the digits that are shown, and come last.
    scores += ["many,a,blank,,failed", "many,a,bad,-5.00001,", "many,a,worst,-5.00002,"]
    (folder / "scores.csv").write_text("\n".join(["env,agent,seed,score,status", *scores]))
    config = TINY | {
        "name": "sent",
        "results_dir": str(folder),
        "steps": 64,
        "agents": {"ppo": {"params": ON_POLICY}, "eager": {"algo": "ppo", "params": ON_POLICY | {"gamma": 0.9}}},
        "imports": [{"path": f"{folder}/logs/{{env}}/{{agent}}/{{seed}}"}, {"scores": str(folder / "scores.csv")}],
        "analysis": {
            "tags": [REWARD, ODD[0]],
            "formats": ["pdf"],
            "labels": {"a": ODD[0], "eager": ODD[2], "e2": ODD[1]},
            "colors": {LONG: "black"},
            "order": ["a", *ODD[1:], LONG],
        },
        "paper": {"figures": {"curves": {"kind": "curves", "envs": ["e1"]}}, "tables": {"main": {"envs": ["e1"]}}},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        # So that some files find no room, as in a large experiment.
        patch.setattr(files, "_PICTURE_BYTES", 300_000)
        patch.setattr(runs, "_CSV_BYTES", 6000)
        report_on(config, draw=True)
    return folder / "sent"


@pytest.fixture(scope="module")
def alone(results, tmp_path_factory):
    return Path(shutil.copy(results / "report.html", tmp_path_factory.mktemp("inbox")))


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    started = Browser(request.param, tmp_path_factory.mktemp("downloads"))
    yield started
    started.driver.quit()


def lines(page, chart="chart"):
    """The values of each line that a chart has drawn."""
    return page.js(f"(document.getElementById('{chart}').data ?? []).filter(trace => trace.text).map(trace => trace.y)")


def wait_for_starts(page, starts, chart="chart"):
    page.until(lambda: [values[0] for values in lines(page, chart)] == starts)


def assert_fits(page, width):
    assert page.js("[innerWidth, document.documentElement.scrollWidth <= innerWidth]") == [width, True]


def test_a_reader_finds_their_way_through_the_file_alone(browser, alone, results):
    """One visit, since loading the page takes long. Each browser starts at one width, and ends at the other."""
    width, other_width = (360, 1280) if browser.driver.name == "firefox" else (1280, 360)
    browser.resize(width)
    browser.open(alone)
    check_the_chart(browser, width)
    check_the_tables(browser)
    check_a_run(browser, results)
    check_the_settings(browser)
    check_the_files(browser, results)
    check_the_layout(browser, width)
    assert browser.js("faults") == []
    assert browser.js("performance.getEntriesByType('resource').filter(({name}) => name.startsWith('http'))") == []
    browser.resize(other_width)
    check_back(browser)
    assert browser.find("#chart .nsewdrag").rect["width"] > 0.7 * min(other_width, 1100)
    check_the_settings(browser)
    check_the_layout(browser, other_width)


def check_the_chart(page, width):
    page.choose("#chart-env", "e1")
    wait_for_starts(page, [101, 111, 121, 131])
    assert page.texts("#legend label") == [f"{name} (n = 3)" for name in [*ODD, LONG]]
    assert ODD[1] in page.texts("#chart-env option") and ODD[0] in page.texts("#chart-tag option")
    opacities = page.js("[...document.querySelectorAll('#chart .js-fill')].map(band => +band.style.fillOpacity)")
    assert opacities == pytest.approx([0.15] * 4, abs=0.01)
    area = page.find("#chart .nsewdrag")
    assert area.rect["width"] > 0.7 * min(width, 1100)

    # At step 2 the runs of an agent have 102, 103 and 104, for a t interval of ± 2.484.
    ActionChains(page.driver, duration=0).move_to_element(area).move_by_offset(1, 1).perform()
    hover = page.until(lambda: page.texts("#chart .hoverlayer .legendtext"))
    assert {"<b>a</b>: 103 [100.5, 105.5]", "$x_{$: 113 [110.5, 115.5]", "50% & more: 123 [120.5, 125.5]"} < set(hover)

    page.find("#legend input").send_keys(Keys.SPACE)
    wait_for_starts(page, [111, 121, 131])
    page.choose("#chart-tag", ODD[0])
    wait_for_starts(page, [1, 1, 1])
    page.until(lambda: page.texts("#chart .ytitle") == [ODD[0]])
    page.choose("#chart-tag", REWARD)
    page.choose("#chart-env", "e2")
    wait_for_starts(page, [211, 221, 231])
    page.click("#chart-runs")
    wait_for_starts(page, [210, 211, 212, 220, 221, 222, 230, 231, 232, 211, 221, 231])
    page.click("#chart-runs")


def check_the_tables(page):
    def first_seeds():
        return page.texts("#table-scores td:nth-child(3)")[:2]

    # From the filter, past "Show more", to the fourth header.
    page.find("#table-scores input").send_keys("")
    while page.driver.switch_to.active_element.text != "score":
        ActionChains(page.driver).send_keys(Keys.TAB).perform()
        assert page.js("document.activeElement.closest('#table-scores') !== null")
    ActionChains(page.driver).send_keys(Keys.ENTER).perform()
    assert first_seeds() == ["worst", "bad"]
    ActionChains(page.driver).send_keys(Keys.ENTER).perform()
    assert first_seeds() == ["1599", "1598"]
    assert page.texts("#table-scores [aria-sort=descending]") == ["score"]
    page.click("#table-scores .more")
    assert page.texts("#table-scores output") == ["Showing 200 of 1,629"]

    page.find("#table-scores input").send_keys("many b")
    assert first_seeds() == ["bad", "blank"]
    page.click("#table-scores th:nth-child(4) button")
    assert first_seeds() == ["bad", "blank"]


def check_a_run(page, results):
    page.click("#table-scores .open-run")
    page.until(lambda: page.find("#run-no-folder").is_displayed())
    ActionChains(page.driver).send_keys(Keys.ESCAPE).perform()

    page.find("#table-scores input").send_keys(Keys.BACKSPACE * len("many b"), "e2 50%")
    page.click("#table-scores tr:last-child .open-run")
    page.until(lambda: lines(page, "run-chart") == [[221, 222, 223, 224, 225], [222, 223, 224, 225, 226]])
    assert page.texts("#run-title") == ["50% & more on $x_{$, seed 2"]
    record = json.loads(page.texts("#run-record")[0])
    assert (record["env"], record["agent"], str(record["seed"])) == ("e2", "50% & more", "2")
    assert page.js("document.getElementById('run').scrollWidth <= document.getElementById('run').clientWidth")
    page.click("#run header button")

    page.find("#table-scores input").send_keys(Keys.BACKSPACE * len("e2 50%"), "eager")
    page.click("#table-scores .open-run")
    folder = "runs/CartPole-v1/eager/seed-0"
    saved = page.saved(f"#run [data-path='{folder}/evaluations.csv']", "CartPole-v1-eager-seed-0-evaluations.csv")
    assert saved == (results / folder / "evaluations.csv").read_bytes()
    assert f"{folder}/model.zip" in page.texts("#run code.path") and page.texts("#run a[href]") == []
    page.click("#run header button")


def check_the_settings(page):
    assert page.texts("#settings thead th") == ["Setting", "ppo", "50% & more"]
    assert page.texts("#settings .differs > *") == ["≠\xa0params.gamma", "0.99", "0.9"]
    assert "params.clip_range0.20.2" in page.texts("#settings tr")
    assert page.js("document.querySelector('#settings thead').getBoundingClientRect().right <= innerWidth")


def check_the_files(page, results):
    for path, name in [
        ("plots/e1/scores.pdf", "e1-scores.pdf"),
        ("tables/scores.csv", "scores.csv"),
        ("paper/main.tex", "main.tex"),
        ("paper/curves.pdf", "curves.pdf"),
    ]:
        page.js(f"document.querySelector(`[data-path='{path}']`).closest('details').open = true")
        assert page.saved(f"[data-path='{path}']", name) == (results / path).read_bytes()
    links = page.js("[...document.links].map(link => link.getAttribute('href'))")
    assert links and set(links) <= {
        f"#{name}" for name in page.js("[...document.querySelectorAll('section')].map(s => s.id)")
    }
    widths = page.js("[...document.images].map(image => image.naturalWidth)")
    assert 0 < len(widths) < len(page.texts("figure")) and all(widths)


def check_the_layout(page, width):
    assert page.js("[...document.querySelectorAll('section')].slice(0, 2).map(s => s.id)") == ["answer", "curves"]
    page.js("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.find("#table-summary td")
    assert_fits(page, width)
    page.click("nav [href='#settings']")
    navigation, heading = (
        page.js(f"document.querySelector('{part}').getBoundingClientRect().toJSON()")
        for part in ("nav", "#settings h2")
    )
    assert navigation["top"] == 0 and navigation["bottom"] <= heading["top"] < 150


def check_back(page):
    page.driver.get("about:blank")
    page.driver.back()
    wait_for_starts(page, [211, 221, 231])
    assert page.texts("#chart-env option:checked") == [ODD[1]]
    assert page.texts("#legend label:has(:checked)") == [f"{name} (n = 3)" for name in [*ODD[1:], LONG]]


def test_in_its_folder_the_report_links_to_what_it_does_not_hold(browser, results):
    browser.resize(1280)
    browser.open(results / "report.html")
    browser.choose("#chart-env", "e1")
    browser.click("#chart-runs")
    browser.until(lambda: len(lines(browser)) == 16)
    # The highest line is that of the last agent's last seed. The middle of it is at step 2.
    top_line = browser.find("#chart .scatterlayer .trace:nth-child(12) .js-line")
    ActionChains(browser.driver, duration=0).move_to_element(top_line).perform()
    browser.until(lambda: browser.texts("#chart .hovertext"))
    ActionChains(browser.driver, duration=0).click().perform()
    link = browser.find("#run-files a").get_attribute("href")
    assert browser.texts("#run-title") == [f"{LONG} on e1, seed 2"]
    assert link in {path.as_uri() for path in (results / f"runs/e1/{LONG}/seed-2").iterdir()}


@pytest.fixture
def laptop(browser, alone):
    browser.resize(1280)
    browser.open(alone)
    browser.choose("#chart-env", "e1")
    wait_for_starts(browser, [101, 111, 121, 131])
    yield browser
    assert browser.js("faults") == []


def box(page, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
    return page.driver.execute_script(script, selector)


def open_dialogs(page):
    return page.js("[...document.querySelectorAll('dialog[open]')].map(dialog => dialog.id)")


def test_with_a_mouse(laptop):
    check_hover_between_points(laptop)
    check_the_saved_picture(laptop)
    check_back_closes_dialogs(laptop)
    check_copying_the_methods(laptop)


def check_hover_between_points(page):
    area = page.find("#chart .nsewdrag")
    # A tenth of the width is far from any point, and nearest to step 2.
    corner = (round(0.1 * area.rect["width"]), round(0.45 * area.rect["height"]))
    ActionChains(page.driver, duration=0).move_to_element_with_offset(area, *corner).perform()
    assert "<b>a</b>: 103 [100.5, 105.5]" in page.until(lambda: page.texts("#chart .hoverlayer .legendtext"))


def check_the_saved_picture(page):
    """A PNG's text cannot be read, so the same figure is drawn as an SVG too."""
    page.js("""void window.eval(`{
        const download = Plotly.downloadImage;
        Plotly.downloadImage = (figure, options) => {
          window.svg = Plotly.toImage(figure, {...options, format: 'svg', imageDataOnly: true});
          return download(figure, options);
        };
    }`)""")
    picture = imread(io.BytesIO(page.saved("#chart [data-title='Save as a picture']", "curves.png")))
    assert picture.shape[:2] == (1000, 2000)
    legend = page.js("""window.svg.then(svg =>
        [...new DOMParser().parseFromString(svg, 'image/svg+xml').querySelectorAll('.legendtext')]
        .map(entry => entry.textContent))""")
    assert legend == [f"{name} (n = 3)" for name in [*ODD, LONG]]


def check_back_closes_dialogs(page):
    address = page.driver.current_url
    page.click("#table-scores .open-run")
    page.until(lambda: open_dialogs(page) == ["run"])
    title = page.texts("#run-title")
    page.driver.back()
    page.until(lambda: open_dialogs(page) == [])
    assert page.driver.current_url == address and page.texts("#chart-env option:checked") == ["e1"]
    page.driver.forward()
    page.until(lambda: open_dialogs(page) == ["run"])
    assert page.texts("#run-title") == title

    # Its button takes the dialog out of the history, so that Back is not spent on nothing.
    page.click("#run header button")
    page.until(lambda: page.js("history.state.dialog") is None)


def check_copying_the_methods(page):
    def pasted():
        field = page.js("document.body.appendChild(document.createElement('textarea'))")
        field.send_keys(Keys.CONTROL, "v")
        return field.get_property("value")

    paragraphs = page.texts("#methods-text p")
    page.click("#copy-methods")
    page.until(lambda: page.texts("#copied") == ["Copied."])
    assert pasted() == "\n\n".join(paragraphs)

    first = page.find("#methods-text p")
    start = (10 - first.rect["width"] // 2, 10 - first.rect["height"] // 2)
    drag = ActionChains(page.driver, duration=0).move_to_element_with_offset(first, *start)
    drag.click_and_hold().move_by_offset(150, 0).release().perform()
    selected = page.js("getSelection().toString()")
    assert 5 < len(selected) < 40 and selected in paragraphs[0]


def test_on_a_phone_and_in_the_dark(laptop):
    if laptop.driver.name == "firefox":
        pytest.skip("its driver can emulate neither a touch screen nor a colour scheme")
    emulate = laptop.driver.execute_cdp_cmd
    laptop.resize(360)
    emulate("Emulation.setTouchEmulationEnabled", {"enabled": True})
    emulate("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": "dark"}]})
    try:
        check_the_dark_scheme(laptop)
        check_touching_the_chart(laptop)
        check_the_first_column(laptop)
        check_enlarging_a_figure(laptop)
    finally:
        emulate("Emulation.setTouchEmulationEnabled", {"enabled": False})
        emulate("Emulation.setEmulatedMedia", {"features": []})


def check_the_dark_scheme(page):
    def brightness(selector, style):
        colours = page.js(f"[...document.querySelectorAll('{selector}')].map(each => getComputedStyle(each).{style})")
        return [max(int(part) for part in colour[4:-1].split(",")) for colour in colours]

    page.until(lambda: min(brightness("#chart .xtick text", "fill")) > 200)
    assert min(brightness("h1, td", "color")) > 160
    assert min(brightness("#chart .trace:nth-child(3n) .js-line, #legend svg", "stroke")) > 150
    page.find("#chart")
    assert np.median(imread(io.BytesIO(page.driver.get_screenshot_as_png()))[..., :3]) < 0.15
    assert np.median(imread(io.BytesIO(page.find("figure img").screenshot_as_png))[..., :3]) > 0.85


def check_touching_the_chart(page):
    def touch(*points):
        send = partial(page.driver.execute_cdp_cmd, "Input.dispatchTouchEvent")
        for number, (x, y) in enumerate(points):
            send({"type": "touchMove" if number else "touchStart", "touchPoints": [{"x": x, "y": y}]})
        send({"type": "touchEnd", "touchPoints": []})

    page.find("#chart .nsewdrag")
    area, scrolled = box(page, "#chart .nsewdrag"), page.js("scrollY")
    x, y = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
    touch((x, y))
    assert "<b>a</b>: 103 [100.5, 105.5]" in page.until(lambda: page.texts("#chart .hoverlayer .legendtext"))
    ticks = page.texts("#chart .ytick")
    touch(*((x + step, y - 4 * step) for step in range(0, 40, 5)))
    page.until(lambda: page.js("scrollY") > scrolled + 80)
    assert page.texts("#chart .ytick") == ticks


def check_the_first_column(page):
    before = box(page, "#table-scores td")
    page.js("document.querySelector('#table-scores .scroll').scrollLeft = 200")
    assert box(page, "#table-scores td:nth-child(2)")["x"] < 0
    for cell in ("td", "th"):
        after = box(page, f"#table-scores {cell}")
        assert after["x"] == pytest.approx(before["x"], abs=1) and after["width"] < 150


def check_enlarging_a_figure(page):
    page.js("document.querySelector('figure img').click()")
    page.until(lambda: open_dialogs(page) == ["enlarged"] and box(page, "#enlarged img")["width"])
    assert box(page, "#enlarged img")["width"] > 1.5 * box(page, "figure img")["width"]
    assert box(page, "#enlarged header button")["right"] <= 360
    page.driver.back()
    page.until(lambda: open_dialogs(page) == [])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A partial report on a search, a game, and an env on which one seed has not trained."""
    reel = {"entry_point": "my_pictures.Reel"}
    tune = {"budget": 2, "cut": None, "space": {"params.gamma": [0.5, 0.9]}}
    roles = {"left": {"algo": "ppo", "params": ON_POLICY}, "right": {"initial": ["my_games.rock"], "fixed": True}}
    game = {"env": "my_pictures.PicturedRps", "roles": roles, "rounds": 1, "steps": 16, "episodes": 2}
    agents = {"ppo": {"params": ON_POLICY}, "tuned": {"algo": "ppo", "params": ON_POLICY, "tune": tune}}
    config = TINY | {"steps": 160, "envs": {"reel": reel}, "agents": agents, "games": {"rps": game}, "video": True}
    project = Project(tmp_path_factory.mktemp("mixed"), config)
    project.carry_out()
    project.configure(seeds=2).run("seedbed", "report", "--partial")
    return project.results


def test_a_partial_report_with_a_search_and_a_game(browser, mixed):
    browser.resize(360)
    browser.open(mixed / "report.html")
    assert browser.driver.title == "PARTIAL: tiny" and box(browser, ".banner")["bottom"] < 300
    assert browser.texts(".banner")[0].startswith("Partial results")

    assert any(text.startswith("Winner") for text in browser.texts("#tuning td"))
    assert "rps" in browser.texts("#figures summary") and "rps" in "".join(browser.texts("#answer"))
    widths = browser.js("[...document.querySelectorAll('#tuning img, #figures img')].map(image => image.naturalWidth)")
    assert len(widths) == len(browser.texts("#tuning figure, #figures figure")) and all(widths)

    captions = browser.texts("#videos figcaption")
    assert ["A typical episode, with a return of 140." in caption for caption in captions] == [True, True, False]
    assert "rps, seed 0: the mixtures after round 1. The return of left in each episode:" in captions[2]
    # Firefox needs the system's codecs.
    if browser.js("""document.querySelector('video').canPlayType('video/mp4; codecs="avc1.64000A"')"""):
        browser.until(lambda: browser.js("[...document.querySelectorAll('video')].map(v => v.videoWidth)") == [16] * 3)

    browser.find("#table-scores input").send_keys("reel ppo")
    browser.click("#table-scores tr:last-child .open-run")
    browser.until(lambda: browser.find("#run-no-folder").is_displayed())
    browser.driver.back()
    browser.choose("#chart-env", "rps")
    browser.until(lambda: [text.split()[0] for text in browser.texts("#legend label")] == ["left"])
    browser.js("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert_fits(browser, 360)
    assert browser.js("faults") == []


def test_the_first_screen_shows_who_leads(browser):
    """Of twelve agents the last two are the best, and too close to be told apart. Lower is better on e3."""
    means = [*range(0, 100, 10), 200, 201]
    rows = [
        f"{env},agent_{rank},{seed},{sign * (mean + 5 * seed)}"
        for env, sign in (("e1", 1), ("e2", 1), ("e3", -1))
        for rank, mean in enumerate(means)
        for seed in range(5)
    ]
    Path("s.csv").write_text("\n".join(["env,agent,seed,score", *rows]))
    envs = {env: {"score_range": [0, 100]} for env in ("e1", "e2")}
    envs["e3"] = {"score": {"better": "lower", "range": [0, -100]}}
    _, findings = report_on({"envs": envs, "imports": [{"scores": "s.csv"}]})
    Path("report.html").write_text(render_report(findings, Path(), Path(), []))
    browser.open(Path("report.html").absolute())

    assert browser.texts(".scoreboard strong") == ["Across 3 envs", "e1.", "e2.", "e3."]
    assert browser.texts(".scoreboard .leads th") == ["★agent_11", "☆agent_10"] * 4
    assert browser.texts(".verdict") == [study_sentence(findings)]
    assert browser.texts(".definition") == ["A run's score: value given in s.csv; lower is better on e3."]
    assert not browser.find(".caveats li").is_displayed()
    on_e1 = ".scoreboard:nth-child(2)"
    assert browser.texts(f"{on_e1} tbody td:nth-child(3)")[::11] == ["211.0 [201.2, 220.8]", "10.0 [0.2, 19.8]"]
    assert len(browser.texts(f"{on_e1} circle")) == 60
    for width in (1280, 360):
        browser.resize(width)
        browser.js("scrollTo(0, 0)")
        assert_fits(browser, width)
        assert box(browser, ".scoreboard tbody")["bottom"] <= 800
        assert box(browser, ".scoreboard table")["right"] <= width
        # The runs on e1 span 0 to 221.
        for row, mean in ((1, 211), (12, 10)):
            axis, estimate = (box(browser, f"{on_e1} tr:nth-child({row}) {part}") for part in (".grid", ".estimate"))
            length = browser.js(f"document.querySelector('{on_e1} td > svg').clientWidth")
            assert estimate["x"] - axis["x"] == pytest.approx(length * mean / 221, abs=2)


def test_many_agents_on_unlike_steps(browser):
    """Each agent's value is its step, and the last agent ends early."""
    for rank in range(5):
        for seed in range(2):
            steps = [0, 1000] if rank == 4 else [0, 1000, 2000, 3000, 4000]
            write(f"logs/a{rank}/{seed}/1", [scalar(REWARD, step, step + 20 * seed) for step in steps])
    _, findings = report_on({"imports": [{"path": "logs/{agent}/{seed}", "env": "e"}], "analysis": {"band": "range"}})
    Path("report.html").write_text(render_report(findings, Path(), Path(), []))
    browser.resize(1280)
    browser.open(Path("report.html").absolute())
    area = browser.find("#chart .nsewdrag")
    ActionChains(browser.driver, duration=0).move_to_element_with_offset(area, 40, 100).perform()
    hover = browser.until(lambda: browser.texts("#chart .hoverlayer .legendtext"))
    assert "a0: 2,010 [2,000, 2,020] at 2,000" in hover
    assert {text for text in hover if text.startswith("a4")} <= {"a4: 1,010 [1,000, 1,020] at 1,000"}

    assert browser.texts("#chart .js-fill") == []
    browser.click("#legend input")
    browser.until(lambda: len(browser.texts("#chart .js-fill")) == 4)
    assert browser.texts("#chart-note") == ["Lines: mean. Bands: lowest to highest run."]
