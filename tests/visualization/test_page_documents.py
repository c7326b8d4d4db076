"""The explorer's document map in Chromium."""

import numpy as np
import pandas as pd
import pytest
from browsing import PHONE, assert_ranking_shown, expect, get_result_names

import firth

TOPICS = {
    "space": "star wars jedi empire rebel galaxy droid laser",
    "kitchen": "flour butter oven dough sugar bake knead yeast",
    "sailing": "mast keel harbour anchor tide rudder deck sail",
    "music": "piano violin chord melody tempo sonata choir drum",
}
RARE_PREFIX = 'Well, "Zyzzyva" <svg onload=alert(1)> (it said): wait!'
SETTINGS = {"vector_size": 16, "epochs": 20, "seed": 1, "workers": 1}
DOCUMENTS_FRAGMENT = "#map=documents"


@pytest.fixture(scope="module")
def documents():
    """Document n has topic n % 4. Document 5 starts with a rare word, and document 6 ends with one."""
    rng = np.random.default_rng(0)
    topics = list(TOPICS) * 30
    texts = [" ".join(rng.choice([*TOPICS[topic].split(), "the", "of"], 60)) for topic in topics]
    texts[5] = f"{RARE_PREFIX} {texts[5]}"
    texts[6] = f"{texts[6]} Quokka. 我们喜欢北京烤鸭"
    return pd.DataFrame({"text": texts, "tag": topics})


@pytest.fixture(scope="module")
def model(documents):
    return firth.Spherical(documents["text"], previews=True, **SETTINGS)


def get_result_topics(page, list_index=0):
    return [int(name.removeprefix("Document ")) % 4 for name in get_result_names(page, list_index)]


@pytest.mark.parametrize("model_type", ["spherical", "dbow", "dm"])
def test_semantic_search_works_without_document_text(open_page, documents, model, model_type):
    model = (
        model if model_type == "spherical" else firth.Doc2Vec(documents["text"], architecture=model_type, **SETTINGS)
    )
    html = firth.explore(model, previews=False).html
    assert "zyzzyva" not in html.lower()
    assert documents["text"][0][:30] not in html
    with open_page(html, DOCUMENTS_FRAGMENT, **PHONE) as page:
        for query, topic in ("Star Wars!", 0), ("the oven of", 1):
            page.fill("#search", query)
            expect(page.locator("#result .note")).to_have_text("Closest in meaning, 100 of 120 documents:")
            assert get_result_topics(page) == [topic] * 10
            for keywords in page.locator("#result .metadata").all_text_contents():
                assert set(keywords.split(", ")[:3]) <= set(list(TOPICS.values())[topic].split())
        page.tap("#result .link")
        assert len(get_result_names(page)) == 30
        page.fill("#search", "pianno")
        page.get_by_role("button", name="piano", exact=True).tap()
        name = get_result_names(page)[0]
        document_key = int(name.removeprefix("Document "))
        assert document_key % 4 == 3

        page.tap("#result li button")
        expect(page.locator("#search")).to_have_value(name)
        assert_ranking_shown(page, [(f"Document {key}", score) for key, score in model.dv.most_similar(document_key)])
        page.locator("#result ol").nth(1).locator("button").first.tap()  # a keyword, whose view lists documents
        assert get_result_topics(page, 1) == [3] * 5
        page.go_back()
        expect(page.locator("#result h2")).to_have_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_preview_is_displayed_and_searched_verbatim(open_page, model):
    with open_page(firth.explore(model).html, DOCUMENTS_FRAGMENT) as page:
        for query in RARE_PREFIX, "zyzzyva", "well zyzz", "wait! said", "Document 5":
            page.fill("#search", query)
            expect(page.locator("#result .note").first).to_have_text("1 document with this in the name or text:")
            assert get_result_names(page) == ["Document 5"]
        page.press("#search", "Enter")
        expect(page.locator("#result > .text")).to_have_text(model.previews[5])
        assert model.previews[5].startswith(RARE_PREFIX)
        assert page.locator("svg[onload]").count() == 0
        page.fill("#search", "yzzyva")
        expect(page.locator("#result")).to_contain_text("None of the 120 documents has “yzzyva” in its name or text.")


def test_search_covers_full_texts_and_titles(open_page, documents, model):
    html = firth.explore(model, corpus=documents["text"], names={6: "Captain’s log"}).html
    with open_page(html, DOCUMENTS_FRAGMENT) as page:
        for query in "captain's", "烤鸭", "quokka":
            page.fill("#search", query)
            assert get_result_names(page) == ["Captain’s log"]
        expect(page.locator("#result .text").first).to_contain_text("Quokka.")
        assert page.locator("#result .text").first.text_content().startswith("…")
        expect(page.locator("#result .metadata").first).to_contain_text("Document 6 · ")


def test_search_matches_partial_file_name(open_page, file_model):
    with open_page(firth.explore(file_model).html, DOCUMENTS_FRAGMENT) as page:
        page.fill("#search", "TER1")
        expect(page.locator("#result .note")).to_have_text("10 documents with this in the name or text:")
        assert get_result_names(page) == [f"letter{index}.txt" for index in range(10, 20)]


def test_search_finds_tags_by_name_and_topic(open_page, documents):
    model = firth.Doc2Vec(documents, column="text", tag_column="tag", **SETTINGS)
    with open_page(firth.explore(model).html) as page:
        page.get_by_role("button", name="tags", exact=True).click()
        for query, tag in {"kitch": "kitchen", "anchor and rudder": "sailing"}.items():
            page.fill("#search", query)
            assert get_result_names(page)[0] == tag


def test_search_finds_documents_by_item_title(open_page, model):
    with open_page(firth.explore(model, names={"keel": "Fin of lead"}).html, DOCUMENTS_FRAGMENT) as page:
        page.fill("#search", "lead")
        assert get_result_topics(page) == [2] * 10
        expect(page.locator("#result")).to_contain_text("Fin of lead")
