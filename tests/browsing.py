"""Helpers for inspecting the explorer page with Playwright."""

from itertools import combinations

import numpy as np
import pytest

expect = pytest.importorskip("playwright.sync_api").expect

LAPTOP = {"viewport": {"width": 1366, "height": 640}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def assert_ranking_shown(page, expected_ranking, section="#result"):
    """Compare the first list in `section` with (key, score) pairs."""
    result_list = page.locator(f"{section} ol").first
    expect(result_list.locator("span")).to_have_text([str(key) for key, _ in expected_ranking])
    scores = result_list.locator("data").evaluate_all("elements => elements.map((element) => Number(element.value))")
    np.testing.assert_allclose(scores, [score for _, score in expected_ranking], atol=1e-5)


def get_bounding_boxes(page, selector):
    script = "elements => elements.map((element) => element.getBoundingClientRect().toJSON())"
    return page.locator(selector).evaluate_all(script)


def assert_no_overlap(boxes):
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def get_marker_positions(page):
    """Return the center of each highlighted point: the query first, then its results."""
    boxes = get_bounding_boxes(page, "#labels i")
    return np.array([(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) for box in boxes])


def get_result_names(page, list_index=0):
    return page.locator("#result ol").nth(list_index).locator("span").all_text_contents()
