"""The explorer page in Chromium."""

from functools import partial
from urllib.parse import urlencode

import numpy as np
import pytest
from browsing import (
    LAPTOP,
    PHONE,
    assert_no_overlap,
    assert_ranking_shown,
    expect,
    get_bounding_boxes,
    get_marker_positions,
    get_result_names,
)

from firth import Vectors
from firth.visualization import explore

GET_ALPHA_AT = """([x, y]) => {
  const bounds = points.getBoundingClientRect();
  return points.getContext("2d").getImageData(x - bounds.x, y - bounds.y, 1, 1).data[3];
}"""


@pytest.fixture(scope="module")
def model_html(file_model):
    return explore(file_model).html


def fill_analogy(page, *words):
    for text_input, word in zip(page.locator("#analogy input").all(), words, strict=True):
        text_input.fill(word)


def has_painted_pixels(page):
    script = "points.getContext('2d').getImageData(0, 0, points.width, points.height).data.some(Boolean)"
    return page.evaluate(script)


def test_search_matches_python(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        keys_by_query = {"word200": "word200", " Alice": "alice", "New York": "new_york", str(2**60 + 1): 2**60 + 1}
        keys_by_query["constructor"] = "constructor"  # a property of every JavaScript object, like toString
        for query, key in keys_by_query.items():
            page.fill("#search", query)
            assert_ranking_shown(page, vectors.most_similar(key))
        page.fill("#search", "toString")
        expect(page.locator("#result")).to_have_text("“toString” is not among the 400 words on this page.")
        page.fill("#search", "york")
        expect(page.locator("#result .note")).to_have_text("1 word with “york”:")
        page.click("#result li button")
        assert_ranking_shown(page, vectors.most_similar("new_york"))


def test_analogy_matches_python(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        fill_analogy(page, "word60", "word120", "word300")
        assert_ranking_shown(page, vectors.analogy("word60", "word120", "word300", 5), "#answer")
        fill_analogy(page, "word60", "word120", "nothing")
        expect(page.locator("#answer")).to_contain_text("“nothing” is not among")


def test_mouse_selects_pans_and_zooms(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        label_boxes = get_bounding_boxes(page, "#labels span")
        assert_no_overlap(label_boxes)
        assert len(label_boxes) > 20
        key = page.locator("#labels span").nth(12).text_content()
        page.mouse.click(label_boxes[12]["x"] + 3, label_boxes[12]["y"] + 8)
        assert_ranking_shown(page, vectors.most_similar(key))

        for position in get_marker_positions(page).tolist():
            assert page.evaluate(GET_ALPHA_AT, position) > 150  # the marker is over a painted point

        neighbor, _ = vectors.most_similar(key)[0]
        page.mouse.click(*get_marker_positions(page)[1].tolist())
        assert_ranking_shown(page, vectors.most_similar(neighbor))

        initial_box = get_bounding_boxes(page, "#labels i")[0]
        page.mouse.move(400, 300)
        page.mouse.down()
        page.mouse.move(450, 330, steps=3)
        page.mouse.up()
        assert get_bounding_boxes(page, "#labels i")[0]["x"] - initial_box["x"] == pytest.approx(50, abs=1)
        assert_ranking_shown(page, vectors.most_similar(neighbor))
        width = np.ptp(get_marker_positions(page)[:, 0])
        page.mouse.wheel(0, -300)
        page.wait_for_timeout(200)
        assert np.ptp(get_marker_positions(page)[:, 0]) > 1.5 * width
        assert_no_overlap(get_bounding_boxes(page, "#labels span"))


def test_keys_are_not_parsed_as_html(open_page, word_page, vectors, markup_keys):
    with open_page(word_page.html) as page:
        assert page.title() == page.text_content("h1") == "<b>$title</b>"
        for key in markup_keys:
            page.fill("#search", key)
            assert page.text_content("#result h2") == key
            assert_ranking_shown(page, vectors.most_similar(key))
        expect(page.locator("#labels .highlighted", has_text=markup_keys[1])).to_have_count(1)


def test_url_fragment_is_not_parsed_as_html(open_page, word_page, markup_keys):
    with open_page(word_page.html) as page:
        for key in *markup_keys, "<img src=x onerror=alert(2)> (", "__proto__":
            for parameter in "key", "search", "map", "cluster", "c":
                fragment = urlencode({"a": key, "b": key, parameter: key})
                page.goto(f"{page.url.partition('#')[0]}#{fragment}")
                expect(page.locator("#analogy input").first).to_have_value(key)
                assert page.locator("img, b").count() == 0


def test_page_is_keyboard_accessible(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        page.keyboard.press("Tab")
        page.keyboard.type("ali")
        page.keyboard.press("Enter")
        assert_ranking_shown(page, vectors.most_similar("alice"))
        page.wait_for_timeout(400)  # for the debounced zoom

        page.keyboard.press("Tab")
        expect(page.locator("#map")).to_be_focused()
        page.keyboard.press("0")
        initial_positions = get_marker_positions(page)
        page.keyboard.press("+")
        zoomed_positions = get_marker_positions(page)
        assert np.ptp(zoomed_positions, axis=0) == pytest.approx(np.ptp(initial_positions, axis=0) / 0.6, abs=1)
        page.keyboard.press("ArrowRight")
        assert (get_marker_positions(page)[:, 0] < zoomed_positions[:, 0]).all()

        for key in ["Tab"] * 4 + ["Enter"]:
            page.keyboard.press(key)
        assert_ranking_shown(page, vectors.most_similar(vectors.most_similar("alice")[0][0]))
        for _ in range(10):
            page.keyboard.press("Tab")
        for word in "word60", "word120", "word300":
            page.keyboard.press("Tab")
            page.keyboard.type(word)
        assert_ranking_shown(page, vectors.analogy("word60", "word120", "word300", 5), "#answer")


def test_page_shows_settings_and_loss(open_page, model_html, file_model):
    with open_page(model_html, **PHONE) as page:
        expect(page.locator("#settings")).to_contain_text("vector_size12")
        expect(page.locator("#loss title")).to_have_text(
            [f"{record.loss:.4f} in epoch {record.epoch}" for record in file_model.history]
        )


def test_touch_selects_and_zooms(open_page, model_html, file_model):
    with open_page(model_html, **PHONE) as page:
        key = page.locator("#labels span").first.text_content()
        box = get_bounding_boxes(page, "#labels span")[0]
        page.touchscreen.tap(box["x"] + 3, box["y"] + 8)
        assert_ranking_shown(page, file_model.wv.most_similar(key))

        initial_extent = np.ptp(get_marker_positions(page), axis=0)
        cdp_session = page.context.new_cdp_session(page)
        top = get_bounding_boxes(page, "#map")[0]["y"] + 99
        for event_type, x_offsets in ("touchStart", [-30, 30]), ("touchMove", [-60, 60]), ("touchEnd", []):
            points = [{"x": 180 + x, "y": top} for x in x_offsets]
            cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        assert np.ptp(get_marker_positions(page), axis=0) == pytest.approx(2 * initial_extent, rel=0.02)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("#hint .touch")).to_be_visible()


def test_history_and_links_restore_state(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        page.locator("#search").press_sequentially("alice")
        visited_words = ["alice"]
        for _ in range(3):
            visited_words.append(get_result_names(page)[4])
            page.locator("#result li button").nth(4).click()
        page.reload()
        url = page.url
        for word in reversed(visited_words):
            expect(page.locator("#result h2")).to_have_text(word)
            expect(page.locator("#search")).to_have_value(word)
            page.go_back()
        expect(page.locator("#result h2")).to_have_text("Clusters")  # typing created a single history entry
        page.go_forward()
        assert_ranking_shown(page, vectors.most_similar("alice"))
        fill_analogy(page, "word60", "word120", "word300")
        page.reload()
        assert_ranking_shown(page, vectors.analogy("word60", "word120", "word300", 5), "#answer")
    with open_page(word_page.html, url[url.index("#") :]) as page:
        expect(page.locator("#labels .query")).to_have_text(visited_words[-1])


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_results_scroll_into_view(open_page, word_page, device):
    with open_page(word_page.html, **device) as page:
        assert page.locator("#hint").inner_text().startswith(("Click a dot or a label", "Tap a dot or a label"))
        page.locator("#result li button").last.click()
        for selector in "#map", "#result h2", "#labels .highlighted >> nth=0":
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        page.locator("footer").scroll_into_view_if_needed()
        page.fill("#search", "alice")
        expect(page.locator("#result h2")).to_be_in_viewport(ratio=0.99)
        fill_analogy(page, "word60", "word120", "word300")
        for selector in "#analogy", "#answer li >> nth=4":
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_zoom_keeps_points_visible(open_page, word_page):
    with open_page(word_page.html) as page:
        for key in "+-":
            for _ in range(20):
                page.press("#map", key)
                assert has_painted_pixels(page)
        page.press("#map", "0")
        page.mouse.move(3, 200)  # an empty region
        for _ in range(10):
            page.mouse.wheel(0, -500)
        page.wait_for_timeout(100)
        assert has_painted_pixels(page)


def test_escape_and_background_click_clear_selection(open_page, word_page):
    with open_page(word_page.html) as page:
        map_box = get_bounding_boxes(page, "#map")[0]
        press_escape = partial(page.keyboard.press, "Escape")
        click_background = partial(page.mouse.click, map_box["x"] + 1, map_box["y"] + 1)
        for clear_selection in press_escape, click_background:
            label = get_bounding_boxes(page, "#labels span")[0]
            page.mouse.click(label["x"] + 3, label["y"] + 8)
            expect(page.locator("#labels .query")).to_have_count(1)
            clear_selection()
            expect(page.locator("#labels i")).to_have_count(0)
            expect(page.locator("#result h2")).to_have_text("Clusters")
            expect(page.locator("#search")).to_have_value("")


def test_incomplete_analogy_clears_answer(open_page, word_page):
    with open_page(word_page.html) as page:
        fill_analogy(page, "word60", "word120", "word300")
        expect(page.locator("#labels i")).to_have_count(8)
        fill_analogy(page, "word60", "", "word300")
        expect(page.locator("#labels i, #answer li")).to_have_count(0)


def test_misspelled_word_gets_suggestion(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        for query in "allice", "ailce":
            page.fill("#search", query)
            expect(page.locator("#result")).to_contain_text("Did you mean alice?")
        page.click("#result button")
        assert_ranking_shown(page, vectors.most_similar("alice"))
        fill_analogy(page, "word60", "word120", "new yrok")
        page.click("#answer button")
        assert_ranking_shown(page, vectors.analogy("word60", "word120", "new_york", 5), "#answer")


def test_example_button_submits_analogy(open_page, word_page, vectors):
    with open_page(word_page.html) as page:
        words = [text_input.get_attribute("placeholder") for text_input in page.locator("#analogy input").all()]
        page.click("#try-example")
        assert_ranking_shown(page, vectors.analogy(*words, 5), "#answer")


def test_search_finds_items_by_id_and_title(open_page, markup_keys):
    titles = {85123: "White hanging heart", 21733: "Red hanging heart", 7: "Lantern", 8: "Lantern", 9: markup_keys[1]}
    items = Vectors([*titles, 10], np.random.default_rng(0).normal(size=(6, 4))).with_names(titles)
    with open_page(explore(items).html) as page:
        for query in "85123", "white hanging heart":
            page.fill("#search", query)
            expect(page.locator("#result h2")).to_have_text("White hanging heart")
            expect(page.locator("#result > small")).to_have_text("85123")
            assert_ranking_shown(page, [(titles.get(key, key), score) for key, score in items.most_similar(85123)])
        for query, ids in {"heart": [85123, 21733], "heart, red": [21733], "lantern": [7, 8], "173": [21733]}.items():
            page.fill("#search", query)
            expect(page.locator("#result li small")).to_have_text(list(map(str, ids)))
        page.fill("#search", "red haert")
        expect(page.locator("#result")).to_contain_text("Did you mean red heart?")


def test_notebook_iframe_uses_separate_history(open_page, word_page, vectors):
    with open_page(f'<meta charset="utf-8"><link rel="icon" href="data:,">{word_page._repr_html_()}') as page:
        frame = page.frames[-1]
        history_length = page.evaluate("history.length")
        frame.fill("#search", "alice")
        frame.click("#result li button")
        assert_ranking_shown(frame, vectors.most_similar(vectors.most_similar("alice")[0][0]))
        frame.click("#back")
        assert_ranking_shown(frame, vectors.most_similar("alice"))
        assert page.evaluate("history.length") == history_length
