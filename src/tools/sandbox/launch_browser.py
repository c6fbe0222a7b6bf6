# Runs in the sandbox, among the model's own names, before any code that mentions the helper.

if "launch_browser" not in globals():
    _agenthost_browser = None

    async def launch_browser(width: int = 1280, height: int = 800) -> object:
        """A new Playwright page. All pages share one headless Chromium."""
        from playwright.async_api import async_playwright

        global _agenthost_browser
        browser = _agenthost_browser
        if browser is None or not browser.is_connected():
            playwright = await async_playwright().start()
            browser = _agenthost_browser = await playwright.chromium.launch(headless=True)
        # Many sites turn away the default user agent, which says "HeadlessChrome".
        desktop = (
            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) "
            f"Chrome/{browser.version} Safari/537.36"
        )
        return await browser.new_page(
            viewport={"width": width, "height": height}, user_agent=desktop
        )
