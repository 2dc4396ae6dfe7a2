"""The page in a browser, against a service whose every state the test decides."""

from playwright.async_api import expect

from tests.ops.stage import Stage, quotes

AWKWARD = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "=1+1",
    "a&b #c%/ \"'",
    "沪深300",
]


async def test_the_page_explains_each_state_from_start_to_stop(page):
    stage, events = Stage(), quotes("A", 60)
    stage.waiting = "connecting to Kafka"
    async with stage.serve() as port:
        await page.goto(f"http://127.0.0.1:{port}/")
        await expect(page.locator("#status")).to_have_text("Not ready: connecting to Kafka")
        await expect(page.locator("#notice")).to_contain_text("No symbol has arrived")

        stage.waiting = None
        stage.feed(events[:3])
        await expect(page.locator("#mid")).to_contain_text("Waiting for a forecast")
        await expect(page.locator("#status")).to_have_text("Live")

        [forecasts] = stage.feed(events[3:])
        mid = forecasts.columns["mid"][-1]
        await expect(page.locator("#price .summary")).to_contain_text(f"Mid {mid:,.9g}, expected")
        await page.locator("#change .plot").hover()
        await expect(page.locator(".readout")).to_contain_text("What happened: ")

        stage.engines = []
        await expect(page.locator("#notice")).to_contain_text("does not serve “A”")
    await expect(page.locator("#status")).to_have_text("No answer from the service")


async def test_any_of_50000_symbols_can_be_picked_and_stays_text(page):
    stage = Stage(pinned=AWKWARD)
    stage.feed(quotes(AWKWARD, 12))
    stage.engines[0].symbols.assign([f"S{i}" for i in range(50_000)])
    async with stage.serve() as port:
        await page.goto(f"http://127.0.0.1:{port}/")
        await expect(page.locator("#count")).to_have_text("50 of 50,005 symbols")
        for symbol in AWKWARD:
            await page.get_by_role("button", name=symbol, exact=True).click()
            await expect(page.locator("#price .symbol")).to_have_text(symbol)
        await page.reload()
        await expect(page.locator("#price .symbol")).to_have_text(AWKWARD[-1])

        await page.get_by_label("Find a symbol").fill("s49999")
        await page.keyboard.press("Enter")
        await expect(page.locator("#price .symbol")).to_have_text("S49999")
