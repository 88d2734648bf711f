from playwright.sync_api import sync_playwright

from seedbed.names import folder_name
from test_report import METRICS, ODD, need, odd  # noqa: F401


def test_the_report_works_offline_in_a_browser(odd):  # noqa: F811
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need("chromium")).new_page()
        errors, requests = [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith(("data:", "blob:")) or requests.append(request.url))
        page.goto((odd / "report.html").as_uri())
        assert "a'; b has the highest IQM normalised score" in page.inner_text("section >> nth=0")
        assert page.locator(".metric summary").all_text_contents() == list(METRICS)
        assert "<script> has the lowest mean 50% & more" in page.inner_text(".metric >> nth=1")
        assert page.locator(f"[id='table-metrics/{folder_name('$x_{$')}/scores'] tbody tr").count() == 50
        assert [text.removesuffix(" (n = 5)") for text in page.locator(".legendtext").all_text_contents()] == ODD
        assert {f"e1: {tag}" for tag in ODD} < set(page.locator("#chart-choice option").all_text_contents())
        assert page.locator("#chart .scatterlayer .trace").count() == 15
        page.locator(".legendtoggle").first.click()
        page.wait_for_function("document.querySelectorAll('#chart .scatterlayer .trace').length === 12")
        page.click("#table-summary th:text('value')")
        values = [float(text) for text in page.locator("#table-summary td:nth-child(4)").all_text_contents()]
        assert values == sorted(values)
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == len(
            list(odd.glob("plots/*/*.svg"))
        )
    assert (errors, requests) == ([], [(odd / "report.html").as_uri()])
