"""The review's page in Chromium, with no mouse."""

import pytest
import yaml
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from reviewing import chromium, grade, hand_in, review, scores

MARKUP = "</td><script>document.title = 'ran'</script><img src=x onerror=\"document.title='ran'\">"


@pytest.mark.slow
def test_thirty_marks_are_settled_by_keys_alone(tmp_path):
    ids = [f"s{n:02}" for n in range(15)]

    def text(selector):
        return browser.find_element("css selector", selector).text

    def press(*keys):
        """Returns when the keys have led to another page."""
        browser.execute_script("window.left = true")
        ActionChains(browser, duration=0).send_keys(*keys).perform()
        loaded = "return !window.left && document.readyState == 'complete'"
        WebDriverWait(browser, 60, 0.02).until(lambda _: browser.execute_script(loaded))

    with chromium() as browser:
        for id in ids:
            hand_in(tmp_path, id, design_md=MARKUP)
        assert "Need attention: 30." in grade(tmp_path)
        with review(tmp_path / "marks") as url:
            browser.get(url)
            assert (text(".code td + td"), browser.title) == (MARKUP, "s00: Awaits your mark")
            press("n")
            for n in range(1, 15):
                assert text(".student b") == ids[n]
                # The reason holds the letters that are keys outside a field.
                press(str(n), Keys.ENTER, f"a plan for {n}", Keys.ENTER)
            for _ in range(15):
                assert text("h1") == "Step 1: The size"
                press("a")
            assert (text("#waiting"), text(".student b")) == ("1", "s00"), "the skipped one"
            press("r", "never mind", Keys.ESCAPE, "n")
            press("p")
            press("f", "All there.", Keys.ENTER)
            assert text("h1") == "Nothing needs attention"

    assert scores(tmp_path) == {id: str(15 + (n or 20)) for n, id in enumerate(ids)}
    kept = yaml.safe_load((tmp_path / "marks" / "overrides.yaml").read_text())["overrides"]
    assert [kept[id][2]["reason"] for id in ("s00", "s12")] == ["All there.", "a plan for 12"]
    assert "Need attention" not in grade(tmp_path)
