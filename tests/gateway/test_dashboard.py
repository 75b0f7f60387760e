from tests.browser import chromium, open_page  # noqa: F401
from tests.gateway.rig import fleet, gateway, webhook

NAME = "<img src=x onerror=alert(1)></script>"


def test_the_dashboard_follows_the_fleet_without_a_reload(open_page, store):  # noqa: F811
    records = fleet(range(340), broken=lambda sensor, step: sensor == 1 and step >= 300)
    with gateway(store) as web:
        page = open_page(web.address)
        page.get_by_text("Nothing has arrived yet").wait_for()
        web.post([{**each, "sensor": each["sensor"].replace("s1", NAME)} for each in records])
        page.locator("#gateway", has_text="2,040 readings stored").wait_for()
        page.locator("#incidents .incident", has_text="still going on").first.wait_for()
        page.locator("#incidents .js-plotly-plot").first.wait_for()
        assert page.locator("#sensors td.name").first.inner_text() == NAME
    page.get_by_text("No answer from the gateway").wait_for()


def test_another_page_in_the_browser_can_neither_post_nor_read(web):
    attempts = """async (address) => {
        const body = '{"sensor": "a", "t": 1}';
        const outcome = (promise) => promise.then(() => "answered", () => "blocked");
        return [
            await outcome(fetch(`${address}/readings`, { method: "POST", mode: "no-cors", body })),
            await outcome(fetch(`${address}/api/status`)),
        ];
    }"""
    with webhook() as other_site, chromium() as browser:
        page = browser.new_page()
        page.goto(other_site.url)
        assert page.evaluate(attempts, web.address) == ["blocked", "blocked"]
        assert web.status()["messages"] == 0
        page.goto(f"{web.address}/health")
        assert page.evaluate(attempts, web.address) == ["answered", "answered"]


def test_a_browser_gives_the_token_as_a_password(open_page, store):  # noqa: F811
    with gateway(store, token="s3cret") as web:
        page = open_page(web.address, http_credentials={"username": "", "password": "s3cret"})
        page.locator("#gateway", has_text="Running").wait_for()
        assert "Live fleet" in page.title()
